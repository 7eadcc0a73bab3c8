//! Gives each command the flags of its page, and puts them in order for `--help`.

use clap::{Arg, ArgAction, Command};

use super::flags::all_settings;
use super::pages::{PAGES, Page};

const COMMON_HEADING: &str = "Common flags";
const GENERAL_HEADING: &str = "General";

pub fn with_pages(mut program: Command) -> Command {
    let global_flags: Vec<Arg> = program.get_arguments().cloned().collect();
    let settings: Vec<Arg> = all_settings().get_arguments().cloned().collect();
    for page in PAGES {
        let command = page.command.split(' ').fold(&mut program, |outer, name| {
            outer
                .find_subcommand_mut(name)
                .expect("every page is of a command")
        });
        *command = page.apply(std::mem::take(command), &settings, &global_flags);
    }
    program
}

impl Page {
    fn apply(&self, command: Command, settings: &[Arg], global_flags: &[Arg]) -> Command {
        // clap lists flags without a heading before all others. So the flags that it would add
        // later are added now, when they can still be given one.
        let help_flag = Arg::new("help")
            .short('h')
            .long("help")
            .action(ArgAction::Help)
            .help("Print help (-h is shorter)");
        let mut command = command
            .args(settings.iter().filter(|flag| self.takes(flag)))
            .mut_args(with_off_position)
            .disable_help_flag(true)
            .args(global_flags)
            .arg(help_flag);

        // Headings appear in the order of their first flags, and `mut_arg` moves a flag to the end.
        let mut flags: Vec<Arg> = command.get_arguments().cloned().collect();
        flags.retain(|flag| !flag.is_positional());
        flags.sort_by_key(|flag| {
            let is_own = flag.get_help_heading().is_none();
            self.common_position(flag).ok_or(is_own)
        });
        for (position, flag) in flags.iter().enumerate() {
            command = command.mut_arg(flag.get_id(), |flag| {
                self.present(flag).display_order(position)
            });
        }
        command
    }

    fn common_position(&self, flag: &Arg) -> Option<usize> {
        self.common
            .split(' ')
            .position(|name| Some(name) == flag.get_long())
    }

    fn takes(&self, flag: &Arg) -> bool {
        let name = flag.get_long().unwrap_or_default();
        self.common_position(flag).is_some() || self.others.concat().concat().contains(&name)
    }

    fn present(&self, mut flag: Arg) -> Arg {
        if let Some((_, help)) = self
            .rewordings
            .iter()
            .find(|(name, _)| flag.get_long() == Some(name))
        {
            flag = flag.help(help);
        }
        match (self.common_position(&flag), flag.get_help_heading()) {
            (Some(_), _) => flag.help_heading(COMMON_HEADING),
            (None, None) => flag.help_heading(GENERAL_HEADING),
            (None, Some(_)) => flag,
        }
    }
}

/// Lets a switch be given as `--bgr=false`.
fn with_off_position(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_name("BOOL")
        .default_missing_value("true")
        .default_value("false")
        .hide_default_value(true)
        .hide_possible_values(true)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn pages_name_only_flags_that_exist_and_augment_takes_every_setting() {
        let program = with_pages(Cli::command());
        let settings = all_settings();
        for page in PAGES {
            let words = page.command.split(' ');
            let command = words.fold(&program, |outer, word| outer.find_subcommand(word).unwrap());
            let flags = Vec::from_iter(command.get_arguments().filter_map(Arg::get_long));
            let mut names = page.others.concat().concat();
            names.extend(page.common.split_whitespace());
            names.extend(page.rewordings.iter().map(|(name, _)| name));
            if page.command == "augment" {
                names.extend(settings.get_arguments().filter_map(Arg::get_long));
            }
            for name in names {
                assert!(flags.contains(&name), "{} --{name}", page.command);
            }
        }
        program.debug_assert();
    }
}
