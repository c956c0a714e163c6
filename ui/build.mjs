// Builds the page into the Python package. The same sources and lock file give the same bytes.

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUT = "../blockhost/server/http/page";

/** Returns the name, version and licence text of the package in this folder. */
function notice(folder) {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, but has no licence file`);
  const texts = files.sort().map((file) => readFileSync(`${folder}/${file}`, "utf8").trim());
  return [`${name} ${version} (${license})`, ...texts].join("\n\n").replaceAll("\r\n", "\n");
}

rmSync(OUT, { recursive: true, force: true });
cpSync("static", OUT, { recursive: true });

const { metafile } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "page" },
    { in: "src/styles/index.css", out: "page" },
  ],
  outdir: OUT,
  bundle: true,
  minify: true,
  lineLimit: 500,
  format: "esm",
  target: ["chrome123", "firefox135", "safari18.4"],
  define: { "process.env.NODE_ENV": '"production"' },
  // Only the form library's test helper imports this, and that helper is not bundled.
  external: ["@rjsf/validator-ajv8"],
  legalComments: "none",
  banner: { js: "/* Built from ui/ by `make page`. See licenses.txt for the libraries in it. */" },
  metafile: true,
});

const folders = Object.keys(metafile.outputs[`${OUT}/page.js`].inputs).flatMap(
  (path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = [...new Set(folders)].sort().map(notice);
const parts = ["The file page.js contains these libraries.", ...notices];
writeFileSync(`${OUT}/licenses.txt`, `${parts.join(`\n\n${"=".repeat(80)}\n\n`)}\n`);
