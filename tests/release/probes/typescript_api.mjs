// Usage: node typescript_api.mjs RELEASED TODAY
//
// Prints each way in which the package in TODAY breaks programs written against the one in
// RELEASED, and exits with 1 if there is any.
//
// Asking the compiler whether one package is assignable to the other is not enough. It accepts a
// removed option and a narrowed method parameter, and it refuses a new error code. So this walks
// both sets of types side by side, and asks the compiler about the innermost ones.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";

// Who makes the values of a type. A type that is reached only by its name could be either's.
const [PROGRAM, LIBRARY, EITHER] = ["program", "library", "either"];
const OTHER_SIDE = { [PROGRAM]: LIBRARY, [LIBRARY]: PROGRAM, [EITHER]: EITHER };

const [released, today] = process.argv.slice(2).map(entryPoints);
const program = ts.createProgram([...released.values(), ...today.values()], {
  strict: true,
  module: ts.ModuleKind.NodeNext,
  target: ts.ScriptTarget.ES2022,
});
const checker = program.getTypeChecker();
const compared = new Map();

/** Returns the declaration file of each module that a program can import from a package. */
function entryPoints(folder) {
  const { name, exports } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const modules = Object.entries(exports).filter(([, file]) => file.endsWith(".js"));
  return new Map(
    modules.map(([path, file]) => [join(name, path), join(folder, file.replace(/js$/, "d.ts"))]),
  );
}

function exportsOf(file) {
  const module = checker.getSymbolAtLocation(program.getSourceFile(file));
  const resolve = (it) => (it.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(it) : it);
  return new Map(checker.getExportsOfModule(module).map((it) => [it.name, resolve(it)]));
}

const show = (type) => checker.typeToString(type);
const members = (type) => (type.isUnion() ? type.types : [type]);
const isObject = (type) => type.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection);
const isOptional = (symbol) => symbol.flags & ts.SymbolFlags.Optional;
const isAbstract = (symbol) =>
  ts.getCombinedModifierFlags(symbol.valueDeclaration) & ts.ModifierFlags.Abstract;
const isOurs = (symbol) =>
  symbol?.declarations?.some((node) => !node.getSourceFile().fileName.includes("/node_modules/"));

function compareExport(name, old, now) {
  if (!now) return [`${name} was removed`];
  const found = [];
  if (old.flags & ts.SymbolFlags.Value) {
    if (!(now.flags & ts.SymbolFlags.Value)) return [`${name} is no longer a value`];
    if (isAbstract(now) && !isAbstract(old)) found.push(`${name} is now abstract`);
    found.push(...compare(name, ...[old, now].map((it) => checker.getTypeOfSymbol(it)), LIBRARY));
  }
  if (old.flags & ts.SymbolFlags.Type) {
    const types = [old, now].map((it) => checker.getDeclaredTypeOfSymbol(it));
    found.push(...compare(name, ...types, EITHER));
  }
  return found;
}

/** Returns the name under which a type is declared in the package, if it has one. */
function nameOf(type) {
  const symbols = type.isTypeParameter() ? [] : [type.aliasSymbol, type.symbol];
  return symbols.find((it) => isOurs(it) && /^[A-Z]/.test(it.name))?.name;
}

/** Returns the breaks between two versions of a type, whose values `maker` makes. */
function compare(path, old, now, maker) {
  if (old === now) return [];
  // A type such as `string` stands in many places, and each needs a message of its own.
  if (!nameOf(old) && !isObject(old)) return compareUnions(path, old, now, maker);
  const key = `${old.id} ${now.id} ${maker}`;
  if (!compared.has(key)) {
    compared.set(key, []); // A type may contain itself.
    compared.set(key, compareUnions(nameOf(old) ?? path, old, now, maker));
  }
  return compared.get(key);
}

/** Treats any type as a union, of one member if need be. Each released member must remain. */
function compareUnions(path, old, now, maker) {
  const found = [];
  for (const member of members(old)) {
    const noLongerMissing = maker !== PROGRAM && member.flags & ts.TypeFlags.Undefined;
    if (noLongerMissing) continue;
    const place = nameOf(member) ?? path;
    const attempts = members(now).map((other) => compareMembers(place, member, other, maker));
    const [nearest] = attempts.filter(Boolean).sort((a, b) => a.length - b.length);
    found.push(...(nearest ?? [`${path} no longer includes ${show(member)}`]));
  }
  if (maker !== LIBRARY) return found;
  for (const member of members(now)) {
    // A list of codes may gain a code, and a choice of messages may gain a message.
    const isLikeOthers = (it) => it.flags === member.flags || (isObject(it) && isObject(member));
    if (!members(old).some(isLikeOthers) && !checker.isTypeAssignableTo(member, old)) {
      found.push(`${path} may now be ${show(member)}`);
    }
  }
  return found;
}

/** Returns the breaks between two types that are not unions, or undefined if they are unrelated. */
function compareMembers(path, old, now, maker) {
  if (old.isTypeParameter() && now.isTypeParameter()) {
    const bounds = [old, now].map((it) => it.getConstraint() ?? checker.getUnknownType());
    return compare(path, ...bounds, PROGRAM);
  }
  if (!isObject(old) || !isObject(now)) {
    return checker.isTypeAssignableTo(old, now) ? [] : undefined;
  }
  if (old === now) return [];
  if (old.target && old.target === now.target && old.objectFlags & ts.ObjectFlags.Reference) {
    // Both are the same generic type of another library, such as Promise or Array.
    const [before, after] = [old, now].map((it) => checker.getTypeArguments(it));
    return before.flatMap((argument, index) => compare(path, argument, after[index], maker));
  }
  return [...compareProperties(path, old, now, maker), ...compareCalls(path, old, now, maker)];
}

function* compareProperties(path, old, now, maker) {
  const [before, after] = [old, now].map((type) => {
    const visible = checker.getPropertiesOfType(type).filter((it) => !it.name.startsWith("#"));
    return new Map(visible.map((it) => [checker.symbolToString(it), it]));
  });
  for (const [name, property] of before) {
    if (!after.has(name)) {
      yield `${path}.${name} was removed`;
    } else if (isOurs(property) || !old.target) {
      // The methods of another library's generic type lead on without end, so names must do.
      const types = [property, after.get(name)].map((it) => checker.getTypeOfSymbol(it));
      yield* compare(`${path}.${name}`, ...types, maker);
    }
  }
  for (const [name, property] of maker === PROGRAM ? after : []) {
    if (!isOptional(property) && (!before.has(name) || isOptional(before.get(name)))) {
      yield `${path}.${name} is now required`;
    }
  }
  for (const { keyType, type } of checker.getIndexInfosOfType(old)) {
    const other = checker.getIndexInfosOfType(now).find((it) => it.keyType === keyType);
    const place = `${path}[${show(keyType)}]`;
    yield* other ? compare(place, type, other.type, maker) : [`${place} was removed`];
  }
}

/** Each released way to call or construct a value must fit one of today's. */
function* compareCalls(path, old, now, maker) {
  for (const kind of [ts.SignatureKind.Call, ts.SignatureKind.Construct]) {
    for (const signature of checker.getSignaturesOfType(old, kind)) {
      const attempts = checker
        .getSignaturesOfType(now, kind)
        .map((other) => [...compareSignatures(path, signature, other, maker)]);
      yield* attempts.sort((a, b) => a.length - b.length)[0] ?? [`${path} can no longer be called`];
    }
  }
}

function* compareSignatures(path, old, now, maker) {
  if (maker === LIBRARY && now.minArgumentCount > old.minArgumentCount) {
    yield `${path} now requires ${now.parameters[old.minArgumentCount].name}`;
  }
  if ((now.typeParameters?.length ?? 0) < (old.typeParameters?.length ?? 0)) {
    yield `${path} takes fewer type arguments`;
  }
  for (const [index, parameter] of old.parameters.entries()) {
    const place = `${path}(${parameter.name})`;
    if (index >= now.parameters.length) {
      yield `${place} was removed`;
    } else {
      const types = [parameter, now.parameters[index]].map((it) => checker.getTypeOfSymbol(it));
      yield* compare(place, ...types, OTHER_SIDE[maker]);
    }
  }
  if (!(old.getReturnType().flags & ts.TypeFlags.Void)) {
    yield* compare(`${path}()`, old.getReturnType(), now.getReturnType(), maker);
  }
}

const breaks = new Set();
for (const [module, file] of released) {
  // A declaration that does not compile has the type `any`, which would fit everything.
  for (const { messageText } of program.getSemanticDiagnostics(program.getSourceFile(file))) {
    breaks.add(`${module}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`);
  }
  if (!today.has(module)) {
    breaks.add(`${module} was removed`);
    continue;
  }
  const current = exportsOf(today.get(module));
  for (const [name, symbol] of exportsOf(file)) {
    for (const text of compareExport(name, symbol, current.get(name))) breaks.add(text);
  }
}
for (const text of breaks) console.log(text);
process.exitCode = breaks.size ? 1 : 0;
