//! The list of commands in `eaves --help`, grouped by who needs them. clap has only one heading for
//! all commands.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Getting started", &["demo", "init", "check", "run", "doctor"]),
    ("For installers", &["scan", "decode", "sensor", "find", "account"]),
    ("For caretakers", &["status", "page", "watch", "explain", "silence"]),
    ("For managers of occupants and their alerts", &["occupant", "profile", "rules", "replay"]),
    ("For auditors and analysts", &["log", "export", "import"]),
    ("For system administrators", &["backup", "restore", "completions", "manual"]),
];

pub fn with_grouped_commands(root: Command) -> Command {
    let styles = root.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let width = root.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or_default();
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    for (heading, names) in GROUPS {
        _ = writeln!(template, "{header}{heading}:{header:#}");
        // A build may lack some.
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
        template.push('\n');
    }
    _ = write!(template, "{header}Options:{header:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}
