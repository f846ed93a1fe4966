//! Recordings of one JSON object a line.

use std::io::{self, BufRead, BufReader, Read};

use super::Reader;
use super::rows::Cell;
use crate::decode::decoder::Scratch;
use crate::decode::formats::{Scan, json};
use crate::decode::keys::{Label, Rules, label};
use crate::decode::refusal::Fault;
use crate::decode::topic::Captures;
use crate::decode::{Cause, DateOrder, MAX_PAYLOAD_BYTES, when};
use crate::event::Origin;

impl Reader<'_> {
    pub(super) fn read_lines(&mut self, text: &mut dyn Read) -> io::Result<()> {
        let options = self.options;
        let mut keys = json::keys(self.schema);
        for (column, meaning) in [
            (&options.time_column, Label::Time),
            (&options.sensor_column, Label::Sensor),
            (&options.zone_column, Label::Zone),
        ] {
            keys.extend(column.as_ref().map(|column| label(column, meaning)));
        }
        let rules = Rules::new(keys, &options.fields, &options.units, self.schema);
        let (mut scratch, mut cells) = (Scratch::default(), Vec::new());
        for (line, bytes) in (1..).zip(BufReader::new(text).split(b'\n')) {
            let bytes = bytes?;
            let read = self.read_line(line, bytes.trim_ascii(), &rules, &mut scratch, &mut cells);
            read.unwrap_or_else(|fault| self.refuse(line, fault, &bytes));
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        line: u64,
        bytes: &[u8],
        rules: &Rules,
        scratch: &mut Scratch,
        cells: &mut Vec<Cell>,
    ) -> Result<(), Fault> {
        if bytes.len() > MAX_PAYLOAD_BYTES {
            return Err(Cause::TooLong.into());
        }
        if bytes.is_empty() {
            return Ok(());
        }
        let text = std::str::from_utf8(bytes).map_err(|_| Cause::NotText)?;
        let Scratch { found, batch, spare, .. } = scratch;
        found.clear();
        batch.clear();
        let (schema, captures) = (self.schema, &Captures::default());
        json::decode(&mut Scan { schema, rules, found, batch, spare, topic: "", captures }, text)?;
        batch.faults.iter().for_each(|fault| self.refuse(line, *fault, bytes));
        for reading in batch.readings() {
            let sensor = self.options.sensor.as_deref().unwrap_or(&reading.device);
            let zone = self.options.zone.as_deref().unwrap_or(&reading.zone);
            let place = self.recording.place(sensor, zone)?;
            let order = self.options.date_order.unwrap_or(DateOrder::Ymd);
            let time = self.resolve(when::parse(&reading.time, order), place)?;
            let event = &reading.event;
            cells.clear();
            cells.extend(event.values.iter().map(|(attr, value)| self.recording.cell(attr, value)));
            cells.extend(event.unknown.iter().map(Cell::unknown));
            cells.extend((event.origin == Origin::LastKnown).then_some(Cell::RETAINED));
            self.recording.push(time, place, cells)?;
        }
        Ok(())
    }
}
