//! Finding a sheet's separator and header, and what each column is.

use csv::{ByteRecord, ReaderBuilder};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::{BadRecording, Reader};
use crate::decode::formats::csv::column;
use crate::decode::keys::{Label, Rule, Rules};
use crate::decode::{DateOrder, Field, timestamp};
use crate::event::{Unit, printable};

/// How many rows of titles and notes may stand above the header.
const MAX_PREAMBLE: usize = 100;

#[derive(Default)]
pub(super) struct Header<'r> {
    pub separator: u8,
    /// How many records come before the first row of data.
    pub skipped: usize,
    pub names: Vec<String>,
    pub time: Option<usize>,
    /// Where a column beside `time` has the day, or is all there is.
    pub date: Option<usize>,
    /// Where the time's column names one, as in `Time (UTC+2)`.
    pub timezone: Option<TimeZone>,
    pub sensor: Option<usize>,
    pub zone: Option<usize>,
    pub values: Vec<Column<'r>>,
    problems: Vec<String>,
}

pub(super) struct Column<'r> {
    pub at: usize,
    pub field: &'r Field,
    pub unit: Option<Unit>,
}

pub(super) fn records(bytes: &[u8], separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(bytes)
}

/// A record, checked for UTF-8 as a whole.
#[derive(Clone, Copy)]
pub(super) struct Row<'r> {
    pub record: &'r ByteRecord,
    /// Empty if some cell is not text.
    text: &'r str,
}

impl<'r> Row<'r> {
    #[inline]
    pub fn new(record: &'r ByteRecord) -> Row<'r> {
        Row { record, text: std::str::from_utf8(record.as_slice()).unwrap_or_default() }
    }

    /// A cell without the spaces, of any kind, around it, and without quotes that stood after a
    /// space.
    #[inline(always)]
    pub fn cell(self, at: usize) -> Option<&'r str> {
        let is_bare = |byte: Option<&u8>| matches!(byte, Some(b'#'..=b'~'));
        match self.record.range(at).and_then(|range| self.text.get(range)) {
            Some(text) if is_bare(text.as_bytes().first()) && is_bare(text.as_bytes().last()) => {
                Some(text)
            }
            _ => self.trimmed(at),
        }
    }

    fn trimmed(self, at: usize) -> Option<&'r str> {
        let text = std::str::from_utf8(self.record.get(at).unwrap_or_default()).ok()?.trim();
        Some(text.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(text))
    }
}

/// `+2`, `-05:30` or `+0530`.
fn offset_of(text: &str) -> Option<Offset> {
    let digits = text[1..].replace(':', "");
    let number = i32::from(digits.parse::<u16>().ok()?);
    let minutes = if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 };
    Offset::from_seconds(minutes * if text.starts_with('-') { -60 } else { 60 }).ok()
}

impl Header<'_> {
    fn has_time(&self) -> bool {
        self.time.or(self.date).is_some()
    }

    fn known(&self) -> usize {
        let labels = [self.time.or(self.date), self.sensor, self.zone];
        labels.iter().flatten().count() + self.values.len() + self.problems.len()
    }

    pub fn uses(&self, at: usize) -> bool {
        [self.time, self.date, self.sensor, self.zone].contains(&Some(at))
            || self.values.iter().any(|column| column.at == at)
    }
}

impl Reader<'_> {
    /// Of the first rows under each separator, the one with the most known names.
    pub(super) fn header<'r>(
        &self,
        bytes: &[u8],
        rules: &'r Rules,
    ) -> Result<Header<'r>, BadRecording> {
        let mut best = Header::default();
        for separator in *b";\t,|" {
            let rows = records(bytes, separator).into_byte_records().take(MAX_PREAMBLE);
            for (index, record) in rows.map_while(Result::ok).enumerate() {
                let header = match &self.options.columns[..] {
                    [] => {
                        let name = |name| {
                            String::from_utf8_lossy(name).trim().trim_matches('"').to_owned()
                        };
                        Header {
                            skipped: index + 1,
                            ..self.interpret(record.iter().map(name).collect(), rules)
                        }
                    }
                    names => Header { skipped: index, ..self.interpret(names.to_vec(), rules) },
                };
                let is_data = || {
                    let time =
                        header.date.or(header.time).and_then(|at| Row::new(&record).cell(at));
                    let orders = [DateOrder::Dmy, DateOrder::Mdy];
                    record.len() >= header.names.len()
                        && orders.iter().any(|order| {
                            timestamp::parse(time.unwrap_or_default(), *order).is_some()
                        })
                };
                let rank = |it: &Header| (it.known(), it.names.len());
                let is_better = header.known() > 0 && rank(&header) > rank(&best);
                if is_better && (self.options.columns.is_empty() || !header.has_time() || is_data())
                {
                    best = Header { separator, ..header };
                }
            }
        }
        self.verify(&best).map_err(|problem| self.error(problem))?;
        Ok(best)
    }

    fn interpret<'r>(&self, names: Vec<String>, rules: &'r Rules) -> Header<'r> {
        let mut header = Header::default();
        let mut time_rank = 0;
        for (at, name) in names.iter().enumerate() {
            let name = name.trim_start_matches(['#', ' ']);
            let shown = printable(name);
            let Ok(found) = column(rules, self.schema, name) else {
                header
                    .problems
                    .push(format!("the unit of the column \"{shown}\" is unknown or does not fit"));
                continue;
            };
            let Some((node, unit)) = found else { continue };
            for &rule in &node.rules {
                match &rules[rule] {
                    Rule::Label(Label::Sensor) => header.sensor = header.sensor.or(Some(at)),
                    Rule::Label(Label::Zone) => header.zone = header.zone.or(Some(at)),
                    Rule::Label(Label::Date) => header.date = header.date.or(Some(at)),
                    Rule::Label(Label::Time) if rule >= time_rank => {
                        (header.time, time_rank) = (Some(at), rule + 1);
                    }
                    Rule::Label(_) => {}
                    Rule::Value(mapping) => {
                        let field = &mapping.field;
                        if header.values.iter().any(|other| other.field.attr == field.attr) {
                            let attribute = self.schema.name(field.attr);
                            header.problems.push(format!(
                                "two columns are `{attribute}`; rename one, or choose with --field {attribute}=COLUMN"
                            ));
                        }
                        header.values.push(Column { at, field, unit });
                    }
                }
            }
        }
        for name in [header.date, header.time].into_iter().flatten().map(|at| &names[at]) {
            match self.timezone_in(name) {
                Ok(timezone) => header.timezone = timezone.or(header.timezone),
                Err(()) => header.problems.push(format!(
                    "the time zone in \"{}\" is unknown; write it like (UTC-5) or (Europe/Berlin)",
                    printable(name)
                )),
            }
        }
        Header { names, ..header }
    }

    /// Whether a row in the middle of a file is the header of some other.
    pub(super) fn is_header(&self, row: Row, rules: &Rules) -> bool {
        let cell = |at| row.cell(at).unwrap_or_default().trim_start_matches('\u{feff}').to_owned();
        let header = self.interpret((0..row.record.len()).map(cell).collect(), rules);
        self.options.columns.is_empty() && header.has_time() && header.known() > 1
    }

    /// The time zone that a column's name gives, if that is not the gateway's.
    fn timezone_in(&self, name: &str) -> Result<Option<TimeZone>, ()> {
        let name = name.trim_end_matches([')', ']']);
        let lower = name.to_ascii_lowercase().replace('−', "-").replace(' ', "");
        if let Some((_, offset)) = lower.split_once("utc").or(lower.split_once("gmt")) {
            let signed = Some(offset).filter(|offset| offset.starts_with(['+', '-']));
            return signed
                .map_or(Some(Offset::UTC), offset_of)
                .map(|it| Some(it.to_time_zone()))
                .ok_or(());
        }
        let Some((_, said)) = name.rsplit_once(['(', '[']) else { return Ok(None) };
        let is_short_form = (3..=4).contains(&said.len())
            && said.ends_with('T')
            && said.bytes().all(|byte| byte.is_ascii_uppercase());
        if !is_short_form {
            return Ok(said.contains('/').then(|| TimeZone::get(said).ok()).flatten());
        }
        // Several places share each short form, so only the gateway's own are known.
        let winter_and_summer = [1_736_000_000, 1_752_000_000].map(Timestamp::from_second);
        let is_ours = |time| self.zone.to_offset_info(time).abbreviation() == said;
        winter_and_summer.into_iter().flatten().any(is_ours).then_some(None).ok_or(())
    }

    fn verify(&self, header: &Header) -> Result<(), String> {
        let options = self.options;
        let names: Vec<_> = header
            .names
            .iter()
            .take(30)
            .map(|it| printable(&it[..it.floor_char_boundary(40)]).to_string())
            .collect();
        let among = format!("among the columns {}", names.join(", "));
        let labels = [&options.time_column, &options.sensor_column, &options.zone_column];
        let asked = options.fields.iter().map(|field| &field.from).chain(labels).flatten();
        let is_there = |asked: &&String| {
            let starts = |name: &String| {
                name.get(..asked.len()).is_some_and(|it| it.eq_ignore_ascii_case(asked))
            };
            header.names.iter().any(starts)
        };
        if header.known() == 0 {
            return Err(match options.columns.is_empty() {
                true => "this is neither JSON lines nor CSV with a header such as `time,sensor,temperature`; \
                         for CSV without a header, name the columns with --columns".to_owned(),
                false => "no row has the columns that were named, with a time that can be read".to_owned(),
            });
        }
        // A mapping that serves several files need not apply to each, but one for the time must.
        if let Some(missing) = labels.into_iter().flatten().find(|asked| !is_there(asked)) {
            return Err(format!("there is no \"{}\" {among}", printable(missing)));
        }
        if let Some(problem) = header.problems.first() {
            return Err(problem.clone());
        }
        if !header.has_time() {
            return Err(format!("there is no `time` {among}; name it with --time-column"));
        }
        if header.values.is_empty() {
            return Err(format!(
                "there is no attribute {among}; map one with --field temperature=COLUMN"
            ));
        }
        if header.sensor.is_none() && options.sensor.is_none() {
            let fix = "name it with --sensor-column, or give all rows one sensor with --sensor";
            return Err(format!("there is no `sensor` {among}; {fix}"));
        }
        for missing in asked.filter(|asked| !is_there(asked)) {
            tracing::warn!(
                "{}: there is no \"{}\" {among}",
                printable(self.name),
                printable(missing)
            );
        }
        Ok(())
    }
}
