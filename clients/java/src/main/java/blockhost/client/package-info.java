/**
 * Lists and runs the blocks of a blockhost sidecar. Start with {@link blockhost.client.Client}, and
 * use {@link blockhost.client.Host} to start a host as a child process.
 */
package blockhost.client;
