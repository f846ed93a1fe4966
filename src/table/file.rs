//! Reading one of the operator's files as text.

use std::io::Read;
use std::path::Path;

use super::problem::Problems;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// The text of a file. If it cannot be read, the reason is added to `problems`.
pub fn read_text(file: &Path, problems: &mut Problems) -> Option<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|opened| {
        crate::text::decoded(opened.take(MAX_FILE_BYTES + 1)).read_to_end(&mut bytes)
    });
    let message = match (read, String::from_utf8(bytes)) {
        (Err(error), _) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            format!("cannot read it: {error}; see its group and mode, or try with sudo")
        }
        (Err(error), _) => format!("cannot read it: {error}"),
        (Ok(length), _) if length as u64 > MAX_FILE_BYTES => {
            format!("it is larger than {} MiB; split it into several files", MAX_FILE_BYTES >> 20)
        }
        (Ok(_), Ok(text)) => return Some(text),
        (Ok(_), Err(error)) => {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = memchr::memchr_iter(b'\n', valid).count() + 1;
            let fix = match file.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv")) {
                true => "save the file as \"CSV UTF-8\", or as xlsx",
                false => "save the file with UTF-8 as its encoding",
            };
            format!("line {line} is not UTF-8; {fix}")
        }
    };
    problems.0.append(&mut Problems::of_file(file, message).0);
    None
}
