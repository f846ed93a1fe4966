//! `eaves export`

use std::io::Write;
use std::sync::Arc;

use super::archived::{self, Period};
use super::{ConfigFile, Usage, print};
use crate::archive::{Export, Exported};
use crate::decode::Decimal;
use crate::event::{Name, Zone};
use crate::time::Span;

#[derive(clap::Args)]
pub struct Args {
    /// Only this sensor's readings; may be given several times
    #[arg(long, value_name = "NAME")]
    sensor: Vec<Name>,
    /// Only the readings made in this zone or within it; may be given several times
    #[arg(long)]
    zone: Vec<Zone>,
    /// Only this attribute; may be given several times
    #[arg(long, value_name = "NAME")]
    attribute: Vec<String>,
    #[command(flatten)]
    period: Period,
    /// Print each sensor's lowest, mean and highest for periods of this length, such as 1h or 1d
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,
    /// The decimal mark in CSV. With comma, semicolons separate the cells, as spreadsheets in much
    /// of Europe expect
    #[arg(long, value_name = "MARK", default_value = "point", conflicts_with = "json")]
    decimal: Decimal,
    /// Print JSON lines instead of CSV
    #[arg(long)]
    json: bool,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    if args.every.is_some_and(|every| every < Span::seconds(1)) {
        return Err(Usage("--every is at least 1s".into()).into());
    }
    let config = file.load()?.config;
    let archive = archived::open(&config)?;
    let (mut selection, survey) =
        archived::select(&archive, &config, args.sensor, args.zone, &args.period)?;
    let schema = Arc::new(survey.extended_schema(&config.gateway.schema)?);
    if !args.attribute.is_empty() {
        let attrs = args.attribute.iter().map(|name| schema.require(name).map_err(Usage));
        selection.attrs = Some(attrs.collect::<Result<_, _>>()?);
    }
    let (bar, mut out) = (print::progress_beside_output("Exporting")?, print::stdout());
    let export = Export::new(survey, selection, schema.clone(), config.gateway.timezone)?
        .with_decimal(args.decimal)
        .with_progress(move |share| print::set_share(&bar, share));
    let Exported { rows, misfits } = match (args.every, args.json) {
        (None, false) => export.readings_as_csv(&mut out),
        (None, true) => export.readings_as_json(&mut out),
        (Some(every), false) => export.summaries_as_csv(every, &mut out),
        (Some(every), true) => export.summaries_as_json(every, &mut out),
    }?;
    out.flush()?;
    archived::warn_of_misfits(misfits, &schema);
    if rows == 0 {
        let keep = archived::keeping_time(config.archive.keep);
        eprintln!("The archive has no such readings. It keeps them for {keep}.");
    }
    archived::check_whole(&archive)
}
