//! `eaves occupant invite` and `logout`

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use fast_qr::convert::svg::SvgBuilder;

use super::print::{Format, Out};
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::daemon::portal::Inviting;
use crate::daemon::service::OccupantView;
use crate::daemon::service::portal::Invited;
use crate::event::{Name, printable};
use crate::profile::Standing;
use crate::text::escape_markup;
use crate::time::Span;

/// How many invitations the gateway makes between two batches of readings.
const AT_ONCE: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "all")]
    names: Vec<Name>,
    /// Invite everyone who lives here or is about to move in
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// Send each link to its occupant's e-mail address
    #[arg(long)]
    email: bool,
    /// Write the invitations to this HTML file, to be printed and cut apart
    #[arg(long, value_name = "FILE")]
    sheet: Option<PathBuf>,
    /// How long a link can be used, counted from `moves_in` if that is still to come
    #[arg(long, default_value = "14d", value_name = "DURATION")]
    valid: Span,
}

pub fn run(file: &ConfigFile, args: Args, format: Format) -> anyhow::Result<()> {
    ensure!(args.valid > Span::ZERO, "with `--valid 0s` no link would work");
    let names = if args.all { everyone(file)? } else { args.names };
    // Whoever reads the file can log in as any of these occupants.
    let create = |path: &PathBuf| {
        let created = File::options().write(true).create_new(true).mode(0o600).open(path);
        created.with_context(|| format!("cannot make a new file {}", path.display()))
    };
    let sheet = args.sheet.as_ref().map(create).transpose()?;
    let mut all = Vec::<Invited>::new();
    let invited = names.chunks(if args.email { 1 } else { AT_ONCE }).try_for_each(|some| {
        let inviting = Inviting { occupants: some.into(), valid: args.valid, by_mail: args.email };
        client::ask::<Vec<_>>(file, &Command::Invite(inviting)).map(|some| all.extend(some))
    });
    if let Some((mut sheet, path)) = sheet.zip(args.sheet.as_ref()) {
        match all.is_empty() {
            true => std::fs::remove_file(path)?,
            false => sheet.write_all(printable_sheet(&all)?.as_bytes())?,
        }
    }
    if all.is_empty() {
        return invited;
    }
    format.print(&all, |out, all| describe(out, all, args.sheet.as_ref()))?;
    invited?;
    let unmailed = all.iter().filter(|invited| matches!(invited.mailed, Some(Err(_)))).count();
    ensure!(unmailed == 0, "{unmailed} of {} invitations were not mailed", all.len());
    Ok(())
}

pub fn log_out(file: &ConfigFile, occupant: Name, format: Format) -> anyhow::Result<()> {
    let devices: usize = client::ask(file, &Command::LogOut { occupant: occupant.clone() })?;
    format.print(&serde_json::json!({ "ok": true, "devices": devices }), |out, _| {
        writeln!(out, "{occupant} is logged out and needs a new invitation; devices: {devices}")
    })
}

/// A link for one occupant of the gateway in `state_dir`.
#[cfg(feature = "broker")]
pub fn link(state_dir: &std::path::Path, occupant: Name) -> anyhow::Result<String> {
    let inviting = Inviting { occupants: vec![occupant], valid: Span::hours(24), by_mail: false };
    let [invited]: [Invited; 1] =
        client::Answers::to(state_dir, &Command::Invite(inviting))?.expect()?;
    Ok(invited.link)
}

fn everyone(file: &ConfigFile) -> anyhow::Result<Vec<Name>> {
    let mut all: Vec<OccupantView> = client::ask(file, &Command::Occupants)?;
    all.retain(|occupant| matches!(occupant.standing, Standing::Coming | Standing::Present));
    ensure!(!all.is_empty(), "there are no occupants to invite");
    // In the order of a walk along the doors.
    all.sort_by(|a, b| a.home.cmp(&b.home));
    Ok(all.into_iter().map(|occupant| occupant.occupant).collect())
}

fn describe(out: &mut Out, all: &[Invited], sheet: Option<&PathBuf>) -> io::Result<()> {
    for invited @ Invited { occupant, link, instructions, mailed, .. } in all {
        match mailed {
            Some(Ok(address)) => writeln!(out, "{occupant}: mailed to {address}")?,
            Some(Err(why)) => {
                writeln!(out, "{occupant}: not mailed, as {}: {link}", printable(why))?
            }
            None if sheet.is_some() => (),
            None if all.len() > 1 => writeln!(out, "{occupant}: {link}")?,
            None => writeln!(out, "{}\n{link}\n{instructions}", invited.qr_code()?.to_str())?,
        }
    }
    let Some(sheet) = sheet else { return Ok(()) };
    writeln!(out, "Open {} in a browser to print it, then delete it.", sheet.display())
}

/// A page with one strip for each invitation. Folded, it shows the room and hides the code.
fn printable_sheet(all: &[Invited]) -> anyhow::Result<String> {
    let mut html = include_str!("invite.html").to_owned();
    for invited @ Invited { occupant, name, home, link, instructions, .. } in all {
        let [name, home, text, instructions] = [
            name.as_deref().unwrap_or(occupant),
            home.as_deref().unwrap_or_default(),
            link,
            instructions,
        ]
        .map(escape_markup);
        let code = SvgBuilder::default().to_str(&invited.qr_code()?);
        writeln!(
            html,
            "<article><header><h2>{home}</h2><p>{name}</p></header>\
             <section>{code}<p>{instructions}<br><code>{text}</code></p></section></article>"
        )?;
    }
    Ok(html)
}
