import { Component, type ReactNode } from "react";

/** Shows `fallback` if drawing the children throws, so that the rest of the page stays. */
export class Contained extends Component<{ fallback: ReactNode; children: ReactNode }> {
  state = { hasFailed: false };

  static getDerivedStateFromError() {
    return { hasFailed: true };
  }

  render() {
    return this.state.hasFailed ? this.props.fallback : this.props.children;
  }
}
