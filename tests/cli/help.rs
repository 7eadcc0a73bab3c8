//! Each command takes the flags that matter to it, and no others.

use crate::support::TestDir;

fn headings(help: &str) -> Vec<&str> {
    let lines = help.lines().filter(|line| !line.starts_with(' '));
    lines.filter_map(|line| line.strip_suffix(':')).collect()
}

/// The long flags that `help` lists, in its order.
fn flags(help: &str) -> Vec<&str> {
    help.lines()
        .filter(|line| line.starts_with("      --"))
        .filter_map(|line| line.trim_start().split([' ', '[']).next())
        .collect()
}

#[test]
fn the_common_flags_come_first_under_their_own_heading() {
    let dir = TestDir::new();
    for flag in ["-h", "--help"] {
        let help = dir.ok(&format!("augment {flag}")).stdout;
        assert_eq!(headings(&help)[0], "Common flags", "{help}");
        assert_eq!(flags(&help)[..3], ["--model", "--tests", "--out"]);
        assert!(flags(&help).contains(&"--json"), "{help}");
    }
    let help = dir.ok("help verify").stdout;
    assert_eq!(headings(&help)[..2], ["Arguments", "Common flags"]);
}

#[test]
fn flags_that_do_not_affect_a_command_are_refused() {
    let dir = TestDir::new();
    for (command, shown, other) in [
        ("demo", "--max-new", "--model"),
        ("check", "--resize", "--out"),
        ("score", "--operators", "--strategy"),
        ("verify", "--healthy", "--max-new"),
        ("train", "--recipe", "--instances"),
        ("dataset info", "--skip-bad", "--device"),
        ("study strategies", "--search-times", "--time-limit"),
    ] {
        let help = dir.ok(&format!("{command} --help")).stdout;
        assert!(flags(&help).contains(&shown), "{help}");
        dir.refuses(
            &format!("{command} {other}=1"),
            2,
            &["unexpected argument", other],
        );
    }
}

#[test]
fn a_config_may_hold_any_flag_and_global_ones_work_on_either_side() {
    let dir = TestDir::new();
    dir.write("all.toml", "model = 'lenet5.onnx'\nmax-new = 3");
    let json = dir
        .ok("dataset info weak.npz --config all.toml --json")
        .stdout;
    assert!(json.starts_with('{'), "{json}");
    assert_eq!(dir.ok("--json dataset info weak.npz").stdout, json);
    assert_eq!(dir.ok("dataset --json info weak.npz").stdout, json);
}
