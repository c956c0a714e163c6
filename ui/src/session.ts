/** Text that lasts as long as the browser's tab. Storage may be forbidden or full. */
export const session = {
  get(key: string): string | null {
    try {
      return sessionStorage.getItem(key);
    } catch {
      return null;
    }
  },

  set(key: string, text: string): void {
    try {
      // If the new text does not fit, an outdated one must not come back after a reload.
      sessionStorage.removeItem(key);
      sessionStorage.setItem(key, text);
    } catch {
      // The page still has the value in memory.
    }
  },
};
