"""Reads a Rust crate's modules, and finds the file that defines each name that they use.

Code under `#[cfg(test)]` is left out. Macros are not expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

COMMENT_OR_LITERAL = r"""
    //[^\n]* | /\*.*?\*/
    | b?r(?P<hashes>\#*)".*?"(?P=hashes)
    | b?"(?:\\.|[^"\\])*"
    | b?'(?:\\(?:x..|u\{\w+\}|.)|[^'\\])'
"""
TOKEN = re.compile(rf"{COMMENT_OR_LITERAL} | (?P<token>'?\w+|::|\S)", re.VERBOSE | re.DOTALL)
ITEM_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
CFG_TEST = ["#", "[", "cfg", "(", "test", ")", "]"]
CFG_ALL_TEST = ["#", "[", "cfg", "(", "all", "(", "test"]
OPENING = {"(", "[", "{"}
CLOSING = {")", "]", "}"}


@dataclass(frozen=True)
class Import:
    """One leaf of a `use` declaration. A glob has the name `*`."""

    name: str
    path: tuple[str, ...]
    is_reexport: bool


@dataclass(eq=False)
class Module:
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    definitions: set[str] = field(default_factory=set)
    imports: list[Import] = field(default_factory=list)
    # All tokens but those of `use` declarations and of child modules.
    code: list[str] = field(default_factory=list)

    def walk(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def ancestors(self) -> list["Module"]:
        return [self.parent, *self.parent.ancestors()] if self.parent else []


@dataclass(frozen=True)
class Item:
    module: Module
    name: str


@dataclass(frozen=True)
class Use:
    user: Module
    item: Item
    is_reexport: bool


def read_crate(root_file: Path) -> Module:
    root = Module(root_file, None)
    read_items(root, tokens_of(root_file), root_file.parent)
    return root


def uses_in(crate: Module) -> list[Use]:
    """Every use of one of the crate's items, by a `use` declaration or by a path in the code."""
    uses = []
    for module in crate.walk():
        paths = [(imported.path, imported.is_reexport) for imported in module.imports]
        paths += [(path, False) for path in paths_in(module.code)]
        for path, is_reexport in paths:
            target = resolve(module, path)
            if isinstance(target, Item):
                uses.append(Use(module, target, is_reexport))
    return uses


def tokens_of(file: Path) -> list[str]:
    matches = TOKEN.finditer(file.read_text(encoding="utf-8"))
    return without_tests([match["token"] for match in matches if match["token"]])


def without_tests(tokens: list[str]) -> list[str]:
    kept = []
    at = 0
    while at < len(tokens):
        if tokens[at] == "#" and tokens[at : at + len(CFG_TEST)] in (CFG_TEST, CFG_ALL_TEST):
            at = end_of_item(tokens, at)
        else:
            kept.append(tokens[at])
            at += 1
    return kept


def end_of_item(tokens: list[str], start: int) -> int:
    """The position after the item that begins at `start`, or of the bracket that closes its surroundings."""
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] in OPENING) - (tokens[at] in CLOSING)
        if depth < 0:
            return at
        if depth == 0 and tokens[at] in ("}", ";"):
            return at + 1
    return len(tokens)


def read_items(module: Module, tokens: list[str], folder: Path) -> None:
    """Fills `module` from its tokens. The files of its children are in `folder`."""
    depth = 0
    at = 0
    while at < len(tokens):
        token = tokens[at]
        if token == "use" and tokens[at + 1] != "<":
            end = tokens.index(";", at)
            is_reexport = at > 0 and tokens[at - 1] in ("pub", ")")
            module.imports += read_use(tokens[at + 1 : end], is_reexport)
            at = end + 1
        elif token == "mod":
            end = end_of_item(tokens, at)
            read_child(module, tokens[at:end], folder)
            at = end
        else:
            depth += (token in OPENING) - (token in CLOSING)
            if depth == 0 and token in ITEM_KEYWORDS:
                module.definitions.add(tokens[at + 1])
            elif token == "macro_rules":
                module.definitions.add(tokens[at + 2])
            module.code.append(token)
            at += 1


def read_child(parent: Module, declaration: list[str], folder: Path) -> None:
    """Reads `mod name;` or `mod name { ... }`."""
    name = declaration[1]
    if declaration[2] == "{":
        file = parent.file
        tokens = declaration[3:-1]
    else:
        file = folder / f"{name}.rs"
        if not file.exists():
            file = folder / name / "mod.rs"
        tokens = tokens_of(file)
    parent.children[name] = Module(file, parent)
    read_items(parent.children[name], tokens, folder / name)


def read_use(tokens: list[str], is_reexport: bool) -> list[Import]:
    """Reads what stands between `use` and `;`."""
    imports = []
    prefixes: list[list[str]] = [[]]
    words: list[str] = []
    for token in [*tokens, ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + words)
            words = []
        elif token in (",", "}"):
            if words:
                imports.append(to_import(prefixes[-1] + words, is_reexport))
            words = []
            if token == "}":
                prefixes.pop()
        elif token != "::":
            words.append(token)
    return imports


def to_import(words: list[str], is_reexport: bool) -> Import:
    alias = None
    if "as" in words:
        *words, _, alias = words
    if words[-1] == "self":
        words = words[:-1]
    path = words[:-1] if words[-1] == "*" else words
    return Import(alias or words[-1], tuple(path), is_reexport)


def paths_in(code: list[str]) -> list[tuple[str, ...]]:
    """The paths of two or more segments."""
    return [tuple(path.split(" :: ")) for path in re.findall(r"\w+(?: :: \w+)+", " ".join(code))]


def resolve(module: Module, path: tuple[str, ...], open_names: frozenset = frozenset()) -> Module | Item | None:
    """What `path` names inside `module`, or None if that is outside the crate. `Type::method` gives the type."""
    target: Module | Item | None = module
    for position, segment in enumerate(path):
        if not isinstance(target, Module):
            break
        is_last = position == len(path) - 1
        target = look_up(target, segment, is_last, open_names)
    return target


def look_up(module: Module, name: str, is_last: bool, open_names: frozenset) -> Module | Item | None:
    """Follows imports. `open_names` are the look-ups under way, which must not be entered again."""
    if name == "crate":
        return [module, *module.ancestors()][-1]
    if name == "super":
        return module.parent
    if name == "self":
        return module
    # A function may have its module's name. It is the one that is meant at the end of a path.
    if name in module.children and not is_last:
        return module.children[name]
    if name in module.definitions:
        return Item(module, name)
    if (module, name) not in open_names:
        for imported in module.imports:
            if imported.name not in (name, "*"):
                continue
            path = (*imported.path, name) if imported.name == "*" else imported.path
            # As a prefix of a longer path, the import's last segment has to be a module or a type.
            path = path if is_last else (*path, "self")
            if target := resolve(module, path, open_names | {(module, name)}):
                return target
    return module.children.get(name)
