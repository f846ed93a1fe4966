//! Reading one list of points as each bus would. The fuzzer uses this too.

use std::path::Path;

use eaves::config::Config;

/// How many of the buses take the list, which is saved in `directory` for that.
pub fn takers(directory: &Path, list: &[u8]) -> usize {
    std::fs::write(directory.join("list"), list).unwrap();
    let takes = |keys: &&&str| {
        let text = format!("[[source]]\n{keys}\npoints = 'list'");
        let loaded = Config::parse(&directory.join("eaves.toml"), &text);
        loaded.map(|it| it.warnings.to_string()).map_err(|it| it.to_string()).is_ok()
    };
    ["bacnet = 'all'", "bacnet = 12", "knx = 'routing'", "modbus = 'plant'"]
        .iter()
        .filter(takes)
        .count()
}
