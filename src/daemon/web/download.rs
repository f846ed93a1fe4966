//! Answers that are saved as files. They are written while they are sent, so their size costs no memory.

use std::io::{self, BufWriter, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use hyper::body::Frame;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

use super::Failure;
use crate::archive::BYTE_ORDER_MARK;
use crate::decode::text_cell;
use crate::event::Milli;

const CHUNK_BYTES: usize = 64 << 10;

/// How the operator's spreadsheet wants its CSV.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Download {
    /// Whether decimals have a comma, and so cells a semicolon between them.
    pub comma: bool,
}

/// CSV with a row for each item of a list. A column is a key of the items' JSON, or a path of keys.
pub(super) struct Sheet<'o> {
    csv: csv::Writer<&'o mut dyn Write>,
    pointers: Vec<String>,
    comma: bool,
}

struct Sending(mpsc::Sender<io::Result<Bytes>>);

struct Chunks(mpsc::Receiver<io::Result<Bytes>>);

impl<S: Sync> FromRequestParts<S> for Download {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Download, Failure> {
        let read = Query::try_from_uri(&parts.uri).map(|Query(download)| download);
        read.map_err(|why| Failure(StatusCode::BAD_REQUEST, why.body_text()))
    }
}

impl Download {
    /// Runs `write` on another thread. If that fails, the answer breaks off, so that a part of the
    /// file cannot pass for the whole.
    pub fn csv(
        self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Response {
        let (sender, receiver) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let mut out = BufWriter::with_capacity(CHUNK_BYTES, Sending(sender.clone()));
            if let Err(error) = write(&mut out).and_then(|()| out.flush()) {
                if !sender.is_closed() {
                    tracing::warn!("an export from the page has failed: {error}");
                }
                _ = sender.blocking_send(Err(error));
            }
        });
        ([(CONTENT_TYPE, "text/csv; charset=utf-8")], Body::new(Chunks(receiver))).into_response()
    }

    pub fn sheet(
        self,
        columns: &'static [&'static str],
        fill: impl FnOnce(&mut Sheet) -> io::Result<()> + Send + 'static,
    ) -> Response {
        self.csv(move |out| {
            out.write_all(BYTE_ORDER_MARK.as_bytes())?;
            let delimiter = if self.comma { b';' } else { b',' };
            let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
            csv.write_record(columns.iter().map(|path| path.replace('/', "_")))?;
            let pointers = columns.iter().map(|path| format!("/{path}")).collect();
            let mut sheet = Sheet { csv, pointers, comma: self.comma };
            fill(&mut sheet)?;
            sheet.csv.flush()
        })
    }
}

impl Sheet<'_> {
    pub fn rows(&mut self, items: &[impl Serialize]) -> io::Result<()> {
        items.iter().try_for_each(|item| self.row(&serde_json::to_value(item)?))
    }

    pub fn row(&mut self, item: &Value) -> io::Result<()> {
        let values = self.pointers.iter().map(|it| item.pointer(it).unwrap_or(&Value::Null));
        Ok(self.csv.write_record(values.map(|value| cell(value, self.comma)))?)
    }
}

fn cell(value: &Value, comma: bool) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => {
            let rounded = number.as_f64().and_then(Milli::from_f64);
            let text = rounded.map_or_else(|| number.to_string(), |it| it.to_string());
            if comma { text.replace('.', ",") } else { text }
        }
        Value::String(text) => text_cell(text).into_owned(),
        Value::Array(items) => Vec::from_iter(items.iter().map(|it| cell(it, comma))).join(" "),
        Value::Object(_) => text_cell(&value.to_string()).into_owned(),
    }
}

impl Write for Sending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl HttpBody for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map_ok(Frame::data)
    }
}
