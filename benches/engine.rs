//! Prints the seconds that one piece of work takes. compare.py runs it beside the peers.

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    #[arg(value_parser = ["inference", "gradients", "training"])]
    work: Option<String>,
    #[arg(default_value_t = 1)]
    count: usize,
    #[command(flatten)]
    settings: mutaug::Settings,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> mutaug::Result<()> {
    let Arguments {
        work,
        count,
        settings,
        ..
    } = Arguments::parse();
    match work {
        Some(work) => println!("{}", mutaug::seconds_for(&work, count, &settings)?),
        None => println!("Run benches/compare.py, which times this beside the peers."),
    }
    Ok(())
}
