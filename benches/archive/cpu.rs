//! CPU time for a year of a floor. For eaves it is that of the whole command, from its start.

use std::fmt::Write;
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::Timestamp;

use crate::support::{Gateway, cpu};
use crate::victoria::Victoria;

const YEAR: i64 = 365 * 86_400;
const MONTH: i64 = 30 * 86_400;
const PACE: i64 = 300;

/// The CPU time of the children that have ended, which the kernel gives in hundredths of a second.
fn cpu_of_children() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ticks: u64 = stat.split(' ').skip(15).take(2).map(|it| it.parse::<u64>().unwrap()).sum();
    Duration::from_millis(ticks * 10)
}

/// Prints the CPU time of a command and of its counterpart, which each return a count of results.
fn compare(
    name: &str,
    rounds: u32,
    victoria: &Victoria,
    ours: impl Fn() -> usize,
    theirs: impl Fn() -> usize,
) {
    let measure = |cpu: &dyn Fn() -> Duration, job: &dyn Fn() -> usize| {
        let (before, count) = (cpu(), (0..rounds).map(|_| job()).max().unwrap());
        ((cpu() - before) / rounds, count)
    };
    let (ours, count) = measure(&cpu_of_children, &ours);
    let (theirs, their_count) = measure(&|| victoria.cpu(), &theirs);
    assert!(count.abs_diff(their_count) <= count / 100, "{name}: {count} and {their_count}");
    println!(
        "  {name:24} {count:9} {ours:9.1?} {theirs:15.1?} {:6.2}",
        ours.div_duration_f64(theirs)
    );
}

/// The best of five, by the clock and in CPU time.
fn time_to_start(gateway: &mut Gateway) -> String {
    let once = |_| {
        let began = Instant::now();
        gateway.run();
        let taken = (began.elapsed(), cpu(gateway.pid()));
        gateway.stop();
        taken
    };
    let (clock, cpu): (Vec<_>, Vec<_>) = (0..5).map(once).unzip();
    format!("{:.0?} ({:.1?} of CPU)", clock.iter().min().unwrap(), cpu.iter().min().unwrap())
}

pub fn run() {
    let (sensors, end) = (20 * crate::scale(), Timestamp::now().as_second() / 3600 * 3600);
    let (mut rng, mut csv, mut rooms) =
        (Rng::with_seed(4), String::new(), vec![(210, 45); sensors]);
    for time in (end - YEAR..end).step_by(PACE as usize) {
        for (room, (tenths, humidity)) in rooms.iter_mut().enumerate() {
            *tenths = (*tenths + rng.i32(-1..=1)).clamp(150, 280);
            *humidity = (*humidity + rng.i32(-4..=4) / 4).clamp(20, 80);
            let (time, temperature) = (time + rng.i64(1..4), f64::from(*tenths) / 10.0);
            writeln!(csv, "{time},room-{room},floor-1,{temperature},{humidity}").unwrap();
        }
    }
    let (mut gateway, victoria) = (Gateway::new(""), Victoria::start());
    let values = 2 * sensors * (YEAR / PACE) as usize;
    gateway.write("year.csv", format!("time,sensor,zone,temperature,humidity\n{csv}"));
    let eaves = |arguments: &str| {
        let output = gateway.output(&arguments.split(' ').collect::<Vec<_>>());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    println!("\nA year of {sensors} rooms, every {PACE} s");
    println!(
        "  {:24} {:>9} {:>9} {:>15} {:>6}",
        "CPU time", "values", "eaves", "VictoriaMetrics", "ratio"
    );
    let format = "1:time:unix_s,2:label:sensor,3:label:zone,4:metric:temperature,5:metric:humidity";
    let import = || eaves("import year.csv").split(' ').nth(1).unwrap().parse().unwrap();
    compare("taking readings in", 1, &victoria, import, || {
        victoria.import(format, &csv, values);
        values
    });
    // Its merging in the background must not be counted towards the queries.
    victoria.bytes();

    let (from, to) = (end - 7 * MONTH, end - 6 * MONTH);
    let [since, until] = [from, to].map(|time| Timestamp::from_second(time).unwrap());
    let month = format!("export --sensor room-7 --since {since} --until {until}");
    let columns = "format=__timestamp__:rfc3339,sensor,zone,__name__,__value__";
    let query = format!(
        "/api/v1/export/csv?{columns}&match[]=%7Bsensor=%22room-7%22%7D&start={from}&end={to}"
    );
    let ours = || 2 * (eaves(&month).lines().count() - 1);
    compare("a month of one sensor", 100, &victoria, ours, || {
        victoria.post(&query, "").lines().count()
    });

    let means = "avg_over_time(%7Bzone=%22floor-1%22%7D[1h])keep_metric_names";
    let query = format!(
        "/api/v1/query_range?query={means}&start={}&end={end}&step=1h&nocache=1",
        end - YEAR
    );
    let ours = || 2 * (eaves("export --zone floor-1 --every 1h").lines().count() - 1);
    compare("hourly means of a floor", 3, &victoria, ours, || {
        victoria.post(&query, "").matches("\"]").count()
    });

    let (full, empty) = (time_to_start(&mut gateway), time_to_start(&mut Gateway::new("")));
    println!("  A start takes {full} with that year stored, and {empty} with nothing");
}
