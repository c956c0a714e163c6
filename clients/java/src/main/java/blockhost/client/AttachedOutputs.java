package blockhost.client;

import java.util.AbstractList;
import java.util.List;
import java.util.RandomAccess;

/**
 * The unmodifiable outputs of a run that an earlier call began.
 *
 * <p>The list's type carries that fact for {@link Result}. A record has no fields but its
 * components, and another component would break the record patterns in users' programs.
 */
final class AttachedOutputs extends AbstractList<Output> implements RandomAccess {
  private final List<Output> outputs;

  AttachedOutputs(List<Output> outputs) {
    this.outputs = List.copyOf(outputs);
  }

  @Override
  public Output get(int index) {
    return outputs.get(index);
  }

  @Override
  public int size() {
    return outputs.size();
  }
}
