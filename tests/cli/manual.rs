//! The manual's own commands.

use std::path::Path;

use crate::stored::with_fixture;
use crate::support::TestDir;

/// The arguments of each `mutaug` command in the code blocks of a `page`.
fn commands_in(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap().replace("\\\n", " ");
    let blocks = text.split("```").skip(1).step_by(2);
    let lines = blocks
        .flat_map(str::lines)
        .map(|line| line.trim_start_matches("$ "));
    let lines = lines.filter(|line| !line.starts_with("mutaug = "));
    let commands = lines.filter_map(|line| line.strip_prefix("mutaug "));
    let arguments = commands.filter_map(|line| line.split(['#', '>', '|']).next());
    arguments.map(|line| line.trim().into()).collect()
}

#[test]
fn every_command_in_the_manual_has_only_flags_that_it_takes() {
    let (dir, root) = (TestDir::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let mut pages = vec![root.join("README.md")];
    pages.extend(
        root.join("docs")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    pages.retain(|page| page.extension().is_some_and(|end| end == "md"));
    let commands = Vec::from_iter(pages.iter().flat_map(|page| commands_in(page)));
    assert!(commands.len() > 25);
    for command in commands {
        // The help is printed only if all that stands before it is understood.
        dir.ok(&format!("{command} --help"));
    }
}

#[test]
fn the_guide_can_be_followed() {
    let dir = with_fixture("run-v6-boxes");
    dir.copy_folder("run/inputs", "scenes");
    std::fs::remove_dir_all(dir.path("run")).unwrap();
    for command in commands_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/guide.md")) {
        match command.split(' ').next() {
            Some("dataset") => {
                for (from, to) in [("lenet5.onnx", "model.onnx"), ("digits.npz", "digits.npz")] {
                    std::fs::copy(dir.path("mutaug-demo/inputs").join(from), dir.path(to)).unwrap();
                }
            }
            Some("review") => dir.write("rejected.txt", &dir.stored_report("run").images[0].file),
            _ => {}
        }
        let output = dir.run(&command);
        let regresses = command.starts_with("verify");
        assert_eq!(output.code, Some(regresses.into()), "{command}\n{output}");
    }
    assert!(dir.path("mutants").is_dir());
}
