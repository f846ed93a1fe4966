//! `eaves --help` and the manual's list of commands leave no command out.
#![allow(clippy::unwrap_used)]

mod support;

use clap::CommandFactory;

#[test]
fn every_command_is_in_one_group_of_the_help_and_in_the_manual() {
    let help = String::from_utf8(support::eaves().arg("--help").output().unwrap().stdout).unwrap();
    let manual = include_str!("../docs/commands.md");
    for command in eaves::cli::Cli::command().get_subcommands() {
        let name = command.get_name();
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in {help}");
        assert!(manual.contains(&format!("| `{name}")), "{name} is not in the manual");
    }
}
