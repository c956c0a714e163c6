import { Component, type ReactNode } from "react";

interface Props {
  fallback: ReactNode;
  /** The children are tried again whenever this changes. */
  retryAt?: unknown;
  children: ReactNode;
}

/** Shows `fallback` if drawing the children throws, so that the rest of the page stays. */
export class Contained extends Component<Props> {
  state = { hasFailed: false };

  static getDerivedStateFromError() {
    return { hasFailed: true };
  }

  componentDidUpdate(before: Props, stateBefore: { hasFailed: boolean }) {
    if (stateBefore.hasFailed && before.retryAt !== this.props.retryAt) {
      this.setState({ hasFailed: false });
    }
  }

  render() {
    return this.state.hasFailed ? this.props.fallback : this.props.children;
  }
}
