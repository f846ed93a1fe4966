//! However a file comes to change, the gateway notices without being told.

use std::fs;
use std::time::{Duration, Instant};

use super::profile;
use super::support::{Gateway, wait_until};

const WHEN: &str = "when = 'temperature > 26'";

#[test]
fn edits_are_noticed_in_new_directories_and_behind_links() {
    let gateway = Gateway::start("[gateway]\nid = 'north'\nprofiles = ['floors/*/*.toml']\n");
    let profiles = |ids: &[&str]| String::from_iter(ids.iter().map(|id| profile(id, WHEN)));
    let expect = |count: usize| {
        let line = format!("reloaded; profiles in force: {count}");
        let began = Instant::now();
        wait_until(&line, || gateway.log().contains(&line));
        assert!(began.elapsed().as_secs() < 25, "only the look every 30 s has found it");
        // From its next look on, the gateway relies on the kernel's hints.
        std::thread::sleep(Duration::from_millis(700));
    };
    fs::create_dir_all(gateway.path("floors/2")).unwrap();
    gateway.write("floors/1/a.toml", profiles(&["a"]));
    expect(1);

    gateway.write("elsewhere/b.toml", profiles(&["b"]));
    std::os::unix::fs::symlink("../../elsewhere/b.toml", gateway.path("floors/2/b.toml")).unwrap();
    expect(2);

    gateway.write("elsewhere/b.toml", profiles(&["b", "c"]));
    expect(3);

    fs::write(gateway.path("elsewhere/b.toml"), profiles(&["b", "c", "d"])).unwrap();
    expect(4);

    gateway.write("floors/3/e.toml", profiles(&["e"]));
    expect(5);
}

#[test]
fn a_file_that_is_named_before_it_is_written_is_noticed() {
    let gateway = Gateway::start("[gateway]\nid = 'north'\n");
    gateway.configure("[gateway]\nid = 'north'\nprofiles = ['new.toml']\n");
    wait_until("it is refused", || gateway.log().contains("not reloaded"));
    gateway.write("new.toml", profile("a", WHEN));
    wait_until("it is read", || gateway.log().contains("reloaded; profiles in force: 1"));
}
