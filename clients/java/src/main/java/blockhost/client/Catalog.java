package blockhost.client;

import blockhost.v1.Block;
import blockhost.v1.LoadFailure;
import java.util.List;

/**
 * What a host serves.
 *
 * @param blocks in order of name
 * @param loadFailures the files and blocks that the host could not load
 */
public record Catalog(List<Block> blocks, List<LoadFailure> loadFailures) {}
