//! The rows and cells of a CSV file.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder};

/// Reads rows under one separator. With a space for that, a run of spaces is one separator.
pub(super) struct Rows<R> {
    reader: csv::Reader<R>,
    separator: u8,
}

impl<R: Read> Rows<R> {
    pub fn new(bytes: R, separator: u8) -> Rows<R> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        Rows { reader: builder.from_reader(bytes), separator }
    }

    /// Reads the next row into `record`; false at the end.
    #[inline]
    pub fn read(&mut self, record: &mut ByteRecord) -> bool {
        // With rows of any length, only the reading can fail, which ends the rows.
        let has_row = self.reader.read_byte_record(record).unwrap_or(false);
        if self.separator == b' ' {
            let mut filled: ByteRecord = record.iter().filter(|cell| !cell.is_empty()).collect();
            filled.set_position(record.position().cloned());
            *record = filled;
        }
        has_row
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.reader.position().byte()
    }

    pub fn bytes(&mut self) -> &mut R {
        self.reader.get_mut()
    }
}

impl<R: Read> Iterator for Rows<R> {
    type Item = ByteRecord;

    fn next(&mut self) -> Option<ByteRecord> {
        let mut record = ByteRecord::new();
        self.read(&mut record).then_some(record)
    }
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
    /// space. `None` if it is not UTF-8.
    #[inline(always)]
    pub fn cell(self, at: usize) -> Option<&'r str> {
        let is_bare = |byte: Option<&u8>| matches!(byte, Some(b'#'..=b'~'));
        match self.record.range(at).and_then(|range| self.text.get(range)) {
            Some(text) if is_bare(text.as_bytes().first()) && is_bare(text.as_bytes().last()) => {
                Some(text)
            }
            _ => trimmed_cell(self.record, at),
        }
    }

    /// The cell of a column that the sheet may lack, in which case it is empty.
    #[inline(always)]
    pub fn optional_cell(self, at: Option<usize>) -> Option<&'r str> {
        at.map_or(Some(""), |at| self.cell(at))
    }

    /// Every cell as the name of a column. A degree sign in another encoding does no harm there.
    pub fn names(self) -> Vec<String> {
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}');
        let name = |cell| String::from_utf8_lossy(cell).trim_matches(is_padding).to_owned();
        self.record.iter().map(name).collect()
    }
}

/// Like [`Row::cell`], without checking the whole row first.
pub(super) fn trimmed_cell(record: &ByteRecord, at: usize) -> Option<&str> {
    let text = std::str::from_utf8(record.get(at).unwrap_or_default()).ok()?.trim();
    Some(text.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(text))
}

/// How spreadsheets and people write a blank. Statistics programs' `NA` may also be a name.
#[inline(always)]
pub(super) fn is_blank(cell: &str) -> bool {
    matches!(cell, "" | "N/A" | "n/a" | "#N/A" | "-" | "–" | "—")
}
