/** Returns "1 output" or "2,000 outputs". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function byteSize(size: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  if (power === 0) return counted(size, "byte");
  return `${(size / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}iB`;
}

export function duration(seconds: number): string {
  return seconds < 1 ? `${Math.max(1, Math.round(seconds * 1000))} ms` : `${seconds.toFixed(1)} s`;
}

/** Turns DEVELOPER_TOOLS into "Developer tools". Abbreviations, such as AI, stay. */
export function categoryName(category: string): string {
  if (category.length <= 3) return category;
  return category.charAt(0) + category.slice(1).toLowerCase().replaceAll("_", " ");
}
