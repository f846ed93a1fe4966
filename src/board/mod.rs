//! The boards that `boards/` describes, and what is usually wrong with how they are set up.
//!
//! Only [`Machine`] looks at the computer. The diagnoses are functions of what it found.

pub mod diagnose;
mod machine;
mod survey;

use std::sync::LazyLock;

use serde::Deserialize;

pub use machine::{Machine, User};
pub use survey::{Access, Mount, PortState, SerialPort, Storage, Survey};

/// The user that the systemd unit runs as.
pub const SERVICE_USER: &str = "eaves";
pub const ONE_WIRE_DEVICES: &str = "/sys/bus/w1/devices";

/// Whether this is the id of a 1-Wire device of a family that measures temperature.
pub fn is_thermometer(id: &str) -> bool {
    matches!(id.split_once('-'), Some(("10" | "22" | "28" | "3b" | "42", _)))
}

/// One file of `boards/`, where `linux.toml` explains the keys.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Board {
    #[serde(skip)]
    pub name: &'static str,
    pub title: String,
    models: Vec<String>,
    pub architectures: Vec<String>,
    pub cpu: Option<String>,
    pub memory_mb: Option<usize>,
    pub header: Option<Header>,
}

/// The serial ports and the 1-Wire bus on a board's pin header.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub uart: String,
    pub mini_uart: Option<String>,
    pub debug_uart: Option<String>,
    pub boot: Vec<String>,
    #[serde(default)]
    pub disable_services: Vec<String>,
    pub one_wire_boot: String,
}

macro_rules! boards {
    ($($name:literal),+) => {
        [$(Board::parse($name, include_str!(concat!("../../boards/", $name, ".toml")))),+]
    };
}

/// Generic Linux comes first, as [`Board::of_model`] falls back on it.
static BOARDS: LazyLock<[Board; 5]> =
    LazyLock::new(|| boards!("linux", "pi-zero-2w", "pi3", "pi4", "pi5"));

impl Board {
    fn parse(name: &'static str, text: &str) -> Board {
        Board { name, ..toml::from_str(text).expect("the tests read every board's file") }
    }

    pub fn all() -> &'static [Board] {
        &*BOARDS
    }

    pub fn named(name: &str) -> Option<&'static Board> {
        BOARDS.iter().find(|board| board.name == name)
    }

    /// The board that calls itself `model` in its device tree, or else generic Linux.
    pub fn of_model(model: &str) -> &'static Board {
        let is_it = |board: &&Board| board.models.iter().any(|start| model.starts_with(start));
        BOARDS.iter().find(is_it).unwrap_or(&BOARDS[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_is_known_by_its_model() {
        for (model, name) in [
            ("Raspberry Pi Zero 2 W Rev 1.0\0", "pi-zero-2w"),
            ("Raspberry Pi 3 Model B Plus Rev 1.3\0", "pi3"),
            ("Raspberry Pi 400 Rev 1.0\0", "pi4"),
            ("Raspberry Pi Compute Module 4 Rev 1.1\0", "pi4"),
            ("Raspberry Pi 5 Model B Rev 1.0\0", "pi5"),
            ("Raspberry Pi Zero W Rev 1.1\0", "linux"),
            ("", "linux"),
        ] {
            assert_eq!(Board::of_model(model).name, name, "{model}");
        }
    }

    #[test]
    fn every_file_is_a_board_and_names_only_targets_that_exist() {
        let directory = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR")) + "/boards";
        let stems = |pattern: &str| -> Vec<String> {
            let files = glob::glob(&format!("{directory}/{pattern}")).unwrap().flatten();
            files.map(|file| file.file_stem().unwrap().to_string_lossy().into()).collect()
        };
        assert_eq!(stems("*.toml"), BOARDS.iter().map(|board| board.name).collect::<Vec<_>>());
        let targets = stems("targets/*.toml");
        assert!(BOARDS.iter().flat_map(|it| &it.architectures).all(|it| targets.contains(it)));
    }
}
