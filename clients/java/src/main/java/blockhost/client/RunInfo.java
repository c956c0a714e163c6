package blockhost.client;

/**
 * The run that a callback is about.
 *
 * @param runId the id in the host's log
 * @param blockId the id of the block
 * @param index the position of the input in its batch; 0 for a single run
 */
public record RunInfo(String runId, String blockId, int index) {}
