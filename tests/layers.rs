//! Imports point one way: each module uses only those that `lib.rs` declares before it.
#![allow(clippy::unwrap_used)]

use std::fs::read_to_string;

#[test]
fn no_module_imports_from_a_later_one() {
    let lib = read_to_string("src/lib.rs").unwrap();
    let modules: Vec<_> =
        lib.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    assert!(modules.starts_with(&["time"]) && modules.ends_with(&["cli"]));
    for (index, module) in modules.iter().enumerate() {
        let patterns = [format!("src/{module}.rs"), format!("src/{module}/**/*.rs")];
        let files: Vec<_> =
            patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).collect();
        assert!(!files.is_empty(), "{module} has no file");
        for file in files.into_iter().map(Result::unwrap) {
            let code = read_to_string(&file).unwrap();
            let later =
                modules[index + 1..].iter().find(|later| code.contains(&format!("crate::{later}")));
            assert_eq!(later, None, "imported by {}", file.display());
        }
    }
}
