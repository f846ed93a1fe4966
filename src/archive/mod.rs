//! Every reading of this gateway's sensors, on disk, for charts, previews and exports.
//!
//! ```text
//! changes ─collector→ inbox ─each minute─┬→ tail, in memory ─every few hours→ pieces, in SQLite
//!                                        └→ journal, the tail's copy on disk
//! ```
//!
//! The gateway's loop only adds to the inbox, and the [`Archivist`]'s thread does the rest. A reader
//! takes a survey of all three stages at one moment, and merges their rows into one stream.

mod archivist;
mod codec;
mod collector;
mod database;
mod error;
mod export;
mod form;
mod handle;
mod import;
mod journal;
mod merge;
mod past;
mod pieces;
mod preview;
mod readings;
mod room;
mod rows;
mod series;
mod settings;
mod sheet;
mod summary;
mod survey;
mod tail;
mod trace;
mod writer;

pub use archivist::Archivist;
pub use database::database_path;
pub use error::Error;
pub use export::{BYTE_ORDER_MARK, Export, Exported};
pub use form::{Arrival, Place};
pub use handle::{Archive, Status};
pub use import::{Imported, Importer};
pub use preview::{Preview, Rehearsal};
pub use readings::{Archived, Readings};
pub use series::{Point, Series};
pub use settings::Settings;
pub use summary::{Figures, Summary};
pub use survey::{Holding, Selection, Survey};
