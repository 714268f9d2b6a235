// Prints what the compiled package lets a program name, for tests/promises.

import { stdout } from "node:process";
import { fileURLToPath, URL } from "node:url";
import ts from "typescript";

const index = fileURLToPath(new URL("../dist/src/index.d.ts", import.meta.url));
const options = { strict: true, module: ts.ModuleKind.Node16, lib: ["lib.es2022.d.ts"] };
const program = ts.createProgram([index], options);
const checker = program.getTypeChecker();

const show = (type) => checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation);
const isOurs = ({ declarations }) =>
  declarations?.[0].getSourceFile().fileName.includes("/dist/src/");

/** Each argument, member and choice has a line of its own, so that adding one loses none. */
function* describe(name, type) {
  for (const signature of type.getCallSignatures()) {
    yield `${name}() returns ${show(signature.getReturnType())}`;
    for (const [place, { name: argument, valueDeclaration }] of signature.parameters.entries()) {
      const optional = checker.isOptionalParameter(valueDeclaration) ? " optional" : "";
      yield `${name}(${argument}) argument ${place}${optional}: ${valueDeclaration.type.getText()}`;
    }
  }
  for (const choice of type.isUnion() ? type.types : []) yield `${name} may be ${show(choice)}`;
  for (const member of type
    .getProperties()
    .filter((each) => isOurs(each) && each.name[0] !== "#")) {
    const inner = checker.getTypeOfSymbol(member);
    if (member.flags & ts.SymbolFlags.Method) yield* describe(`${name}.${member.name}`, inner);
    else yield `${name}.${member.name}: ${show(inner)}`;
  }
}

const module = checker.getSymbolAtLocation(program.getSourceFile(index));
for (const exported of checker.getExportsOfModule(module)) {
  const isAlias = exported.flags & ts.SymbolFlags.Alias;
  const symbol = isAlias ? checker.getAliasedSymbol(exported) : exported;
  const isFunction = symbol.flags & ts.SymbolFlags.Function;
  const type = isFunction
    ? checker.getTypeOfSymbol(symbol)
    : checker.getDeclaredTypeOfSymbol(symbol);
  const lines = [exported.name, ...describe(exported.name, type)];
  stdout.write(`${lines.join("\n").replace(/\bapi\.|<ArrayBufferLike>/g, "")}\n`);
}
