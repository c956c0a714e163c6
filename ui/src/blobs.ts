// A blob: address has the page's origin, so a file that was opened from one could run scripts as
// the page. Images therefore use data: addresses, and downloads lose their media type.

export function dataUriOf(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** Has the browser download this address. */
export function download(address: string, name: string): void {
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
}

export function save(parts: BlobPart[], name: string): void {
  const address = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  download(address, name);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
