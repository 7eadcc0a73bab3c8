//! The main job as a library call: `cargo run --release --example augment -- MODEL TESTS OUT`.

use mutaug::report::Verdict;

fn main() -> mutaug::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, tests, out] = &arguments[..] else {
        return Err(mutaug::Error::Input(
            "give a model, a test set and a run folder".into(),
        ));
    };
    let mut settings = mutaug::Settings::new(model, tests, out);
    settings.max_new = Some(50);
    let report = mutaug::augment(&settings, &mutaug::Silent)?;

    println!(
        "{report}\n\nThe enlarged set is {out}/{}.",
        report.tests.path
    );
    for mutant in report
        .mutants
        .iter()
        .filter(|mutant| mutant.after == Verdict::Survived && mutant.operator != "placebo")
    {
        println!("{} still survives.", mutant.id);
    }
    Ok(())
}
