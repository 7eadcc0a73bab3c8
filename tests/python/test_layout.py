"""The rules for which Rust files may use which. Test modules are exempt from all of them.

Also runs without pytest: `python3 tests/python/test_layout.py [ROOT]`.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from rust_modules import Item, Module, read_crate, uses_in

ROOT = Path(__file__).resolve().parents[2]

# A folder or file under src/ may use those in its own row and in the rows above it.
LAYERS = [
    ["averages", "error", "files", "seeding", "observer", "memo", "parallel", "process"],
    ["model"],
    ["task"],
    ["engine"],
    ["train"],
    ["subject"],
    ["mutate"],
    ["stats"],
    ["harm"],
    ["validity"],
    ["pool"],
    ["search"],
    ["family"],
    ["config"],
    ["open"],
    ["report"],
    ["store"],
    ["pipeline"],
    ["commands"],
    ["extend"],
    ["study"],
    ["cli"],
    ["lib", "main"],
]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}


def file_name(root: Path, module: Module) -> str:
    return module.file.relative_to(root).as_posix()


def folder_of(root: Path, module: Module) -> str:
    """The first folder under src/, or the stem of a file that lies directly in it."""
    return module.file.relative_to(root / "src").parts[0].removesuffix(".rs")


def circles(root: Path) -> list[str]:
    """Files that import each other, directly or not. A module may use the modules that it lies in."""
    imported = defaultdict(lambda: defaultdict(set))
    for root_file in [*root.glob("src/lib.rs"), *root.glob("src/main.rs"), *root.glob("*/src/lib.rs")]:
        for use in uses_in(read_crate(root_file)):
            if not use.is_reexport and not lies_in(use.user, use.item.module):
                imported[file_name(root, use.user)][file_name(root, use.item.module)].add(use.item.name)

    shortest = {}
    for file in sorted(imported):
        if circle := shortest_circle(imported, file):
            shortest.setdefault(frozenset(circle), circle)
    problems = []
    for circle in shortest.values():
        lines = ["files import each other in a circle:"]
        for user, owner in zip(circle, circle[1:] + circle[:1], strict=True):
            lines.append(f"    {user} takes {', '.join(sorted(imported[user][owner]))} from {owner}")
        problems.append("\n".join(lines))
    return problems


def lies_in(inner: Module, outer: Module) -> bool:
    return outer.file in [module.file for module in [inner, *inner.ancestors()]]


def shortest_circle(imported: dict[str, dict], start: str) -> list[str] | None:
    queue = [[start]]
    seen = set()
    for path in queue:
        for file in sorted(imported.get(path[-1], {})):
            if file == start:
                return path
            if file not in seen:
                seen.add(file)
                queue.append([*path, file])
    return None


def uses_against_the_order(root: Path) -> list[str]:
    crate = read_crate(root / "src/lib.rs")
    folders = {folder_of(root, module) for module in crate.walk()}
    problems = [f"src/{folder} has no place in LAYERS" for folder in sorted(folders - RANKS.keys())]

    imported = defaultdict(set)
    for use in uses_in(crate):
        user = folder_of(root, use.user)
        owner = folder_of(root, use.item.module)
        if user in RANKS and owner in RANKS and RANKS[user] < RANKS[owner]:
            imported[file_name(root, use.user), file_name(root, use.item.module)].add(use.item.name)
    for (user, owner), names in sorted(imported.items()):
        problems.append(f"{user} takes {', '.join(sorted(names))} from {owner}, which comes later in the order")
    return problems


def items_only_for_studies(root: Path) -> list[str]:
    """What study/ takes from the rest of the library although nothing there uses it. A re-export is not a use."""
    crate = read_crate(root / "src/lib.rs")
    studies = [module for module in crate.walk() if folder_of(root, module) == "study"]
    others = [module for module in crate.walk() if module not in studies]
    uses = uses_in(crate)
    used_by_others = {use.item for use in uses if use.user in others and not use.is_reexport}

    users = defaultdict(set)
    for use in uses:
        is_from_outside = use.user in studies and use.item.module in others
        if is_from_outside and use.item not in used_by_others and not is_used_where_defined(use.item):
            users[use.item].add(file_name(root, use.user))

    # A method call has no path to resolve, so methods are matched by name alone.
    mentions = Counter(token for module in others for token in module.code)
    own_functions = {name for study in studies for name in names_after(study, "fn")}
    for module in others:
        for method in set(names_after(module, "fn")) - module.definitions - own_functions:
            if mentions[method] == 1 and is_public(module, method):
                for study in studies:
                    if method in names_after(study, ".") or method in names_after(study, "::"):
                        users[Item(module, method)].add(file_name(root, study))

    return sorted(
        f"{item.name} from {file_name(root, item.module)} is used only by {', '.join(sorted(files))}"
        for item, files in users.items()
    )


def names_after(module: Module, token: str) -> list[str]:
    return [name for before, name in zip(module.code, module.code[1:], strict=False) if before == token]


def is_public(module: Module, function: str) -> bool:
    """Methods of traits have no `pub`, and may be called without being named."""
    return module.code[module.code.index(function) - 2] in ("pub", ")", "const")


def is_used_where_defined(item: Item) -> bool:
    """Whether its own module names it anywhere but in its definition and in the heads of `impl` blocks."""
    in_impl_heads = (names_after(item.module, "impl") + names_after(item.module, "for")).count(item.name)
    in_impl_heads += names_after(item.module, ">").count(item.name) - return_types(item.module).count(item.name)
    return item.module.code.count(item.name) > 1 + in_impl_heads


def return_types(module: Module) -> list[str]:
    code = module.code
    return [code[at + 2] for at in range(len(code) - 2) if code[at : at + 2] == ["-", ">"]]


def test_no_files_import_each_other_in_a_circle():
    problems = circles(ROOT)
    assert not problems, "\n".join(problems)


def test_a_folder_uses_only_those_before_it():
    problems = uses_against_the_order(ROOT)
    assert not problems, "\n".join(problems)


def test_studies_use_only_what_a_run_uses():
    problems = items_only_for_studies(ROOT)
    assert not problems, "\n".join(problems)


def made_up_tree(root: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_a_circle_is_found_through_reexports_and_aliases(tmp_path):
    files = {
        "leaf/src/lib.rs": "mod a; mod b; pub use b::{inner::{B as Renamed}};",
        "leaf/src/a.rs": "use crate::Renamed; pub fn make() {}",
        "leaf/src/b/mod.rs": "pub mod inner; use crate::a::{self};",
        "leaf/src/b/inner.rs": "pub struct B; fn f() { super::a::make() }",
    }
    assert circles(made_up_tree(tmp_path, files)) == [
        "files import each other in a circle:\n"
        "    leaf/src/a.rs takes B from leaf/src/b/inner.rs\n"
        "    leaf/src/b/inner.rs takes make from leaf/src/a.rs"
    ]


def test_a_circle_is_found_through_a_parent_that_uses_its_child(tmp_path):
    files = {
        "src/lib.rs": "mod a; mod b;",
        "src/a.rs": "pub const LIMIT: u8 = 1; fn f() { crate::b::run() }",
        "src/b/mod.rs": "mod inner; pub fn run() { inner::step() }",
        "src/b/inner.rs": "use crate::a::LIMIT; pub fn step() {}",
    }
    assert circles(made_up_tree(tmp_path, files)) == [
        "files import each other in a circle:\n"
        "    src/a.rs takes run from src/b/mod.rs\n"
        "    src/b/mod.rs takes step from src/b/inner.rs\n"
        "    src/b/inner.rs takes LIMIT from src/a.rs"
    ]


def test_parents_tests_comments_and_strings_make_no_circle(tmp_path):
    files = {
        "src/lib.rs": "mod model; #[cfg(test)] mod tests;",
        "src/model/mod.rs": "mod a; mod b; use a::A; pub struct Parent;",
        "src/model/a.rs": "use super::{Parent, b::B}; pub struct A;",
        "src/model/b.rs": """
            // super::a::A
            pub struct B<'a>(&'a str);
            const TEXTS: (char, &str, &str) = ('"', "super::a::A", r#"" super::a::A"#);
            #[cfg(test)]
            mod tests { use crate::model::a::A; }
        """,
    }
    assert circles(made_up_tree(tmp_path, files)) == []


def test_a_use_against_the_order_and_an_unknown_folder_are_found(tmp_path):
    files = {
        "src/lib.rs": "mod engine; mod model; mod misc; pub use engine::run;",
        "src/model.rs": "pub struct Graph; fn f() { crate::run() }",
        "src/engine/mod.rs": "mod run; pub use run::run;",
        "src/engine/run.rs": "use crate::model::Graph; pub fn run() {}",
        "src/misc.rs": "",
    }
    assert uses_against_the_order(made_up_tree(tmp_path, files)) == [
        "src/misc has no place in LAYERS",
        "src/model.rs takes run from src/engine/run.rs, which comes later in the order",
    ]


def test_items_and_methods_that_only_a_study_uses_are_found(tmp_path):
    files = {
        "src/lib.rs": "mod pipeline; mod stats; mod study; pub use stats::Lone;",
        "src/stats.rs": """
            pub struct Lone;
            impl Lone { pub fn only_here(&self) {} }
            pub fn shared() { inner() }
            pub fn inner() {}
            #[cfg(test)]
            mod tests { use super::Lone; }
        """,
        "src/pipeline.rs": "use crate::stats; fn run() { stats::shared() }",
        "src/study.rs": "use crate::stats::{Lone, inner, shared}; fn f() { Lone.only_here() }",
    }
    assert items_only_for_studies(made_up_tree(tmp_path, files)) == [
        "Lone from src/stats.rs is used only by src/study.rs",
        "only_here from src/stats.rs is used only by src/study.rs",
    ]


def main() -> int:
    root = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT
    problems = circles(root) + uses_against_the_order(root) + items_only_for_studies(root)
    print("\n".join(problems) or "The layout follows the rules.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
