//! Rows as compressed bytes, column by column. `docs/archive.md` states the layout.
//!
//! pco does the compressing. What it is given are the steps from one number to the next, divided
//! by their common factor, since most sensors report in tenths and many loggers in whole seconds.

use std::sync::Arc;

use foldhash::HashMap;
use lz4_flex::block as lz4;
use pco::standalone::{simple_compress, simple_decompress_into};
use pco::{ChunkConfig, DeltaSpec, ModeSpec};
use serde::{Deserialize, Serialize};

use super::form::{Form, PerForm};
use super::rows::{Rows, Stretch};

/// For fewer numbers, pco's tables take more room than they save.
const MIN_COMPRESSED: usize = 48;
/// A column is stored as ranks only if each distinct number comes this often on average.
const MIN_USES_OF_RANK: usize = 8;
const COMPRESSION_LEVEL: usize = 8;

#[derive(Serialize, Deserialize)]
struct Block {
    rows: u32,
    /// The distinct forms, compressed with LZ4.
    forms: Vec<u8>,
    /// For each row, its index among those.
    form_indices: Numbers,
    times: Times,
    /// One for each attribute with numbers, in the order in which the forms first name them.
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
enum Column {
    Steps(Steps),
    /// For a sensor whose resolution is no round number, such as 0.157 K: its distinct numbers in
    /// rising order, and the position of each row's among them.
    Ranks {
        count: u32,
        distinct: Steps,
        ranks: Steps,
    },
}

/// A first time, and the differences that lead to the others, as whole seconds and the milliseconds
/// beside those. A sensor keeps to a few intervals, but each reading is a little early or late, and
/// together those would be too many numbers for pco's tables.
#[derive(Serialize, Deserialize)]
struct Times {
    first: i64,
    seconds: Numbers,
    milliseconds: Numbers,
}

/// A first number, and the differences that lead to the others.
#[derive(Serialize, Deserialize)]
pub(super) struct Steps(i64, Numbers);

#[derive(Serialize, Deserialize)]
enum Numbers {
    Same(i64),
    Few { factor: i64, multiples: Vec<i64> },
    Many { factor: i64, pco: Vec<u8> },
}

fn common_factor(numbers: &[i64]) -> i64 {
    let mut factor = 0;
    for mut number in numbers.iter().map(|number| number.abs()) {
        while factor != 0 {
            (number, factor) = (factor, number % factor);
        }
        factor = number;
        if factor == 1 {
            break;
        }
    }
    factor
}

fn differences(numbers: &[i64]) -> Vec<i64> {
    numbers.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

impl Numbers {
    fn new(mut numbers: Vec<i64>) -> Numbers {
        let first = numbers.first().copied().unwrap_or_default();
        if numbers.iter().all(|number| *number == first) {
            return Numbers::Same(first);
        }
        let factor = common_factor(&numbers);
        if factor > 1 {
            numbers.iter_mut().for_each(|number| *number /= factor);
        }
        let config = ChunkConfig::default()
            .with_compression_level(COMPRESSION_LEVEL)
            .with_mode_spec(ModeSpec::Classic)
            .with_delta_spec(DeltaSpec::NoOp);
        match (numbers.len() >= MIN_COMPRESSED).then(|| simple_compress(&numbers, &config)) {
            Some(Ok(pco)) => Numbers::Many { factor, pco },
            _ => Numbers::Few { factor, multiples: numbers },
        }
    }

    /// Fills `numbers`, and returns the factor by which they are yet to be multiplied.
    fn expand(&self, numbers: &mut [i64]) -> Option<i64> {
        match self {
            Numbers::Same(number) => {
                numbers.fill(*number);
                Some(1)
            }
            Numbers::Few { factor, multiples } => (multiples.len() == numbers.len()).then(|| {
                numbers.copy_from_slice(multiples);
                *factor
            }),
            Numbers::Many { factor, pco } => {
                let progress = simple_decompress_into(pco, numbers).ok()?;
                (progress.n_processed == numbers.len()).then_some(*factor)
            }
        }
    }
}

impl Steps {
    pub fn new(numbers: &[i64]) -> Steps {
        Steps(numbers.first().copied().unwrap_or_default(), Numbers::new(differences(numbers)))
    }

    pub fn expand(&self, count: usize) -> Option<Vec<i64>> {
        let (mut numbers, mut sum) = (vec![self.0; count], self.0);
        let steps = numbers.get_mut(1..).unwrap_or_default();
        let factor = self.1.expand(steps)?;
        for step in steps {
            sum = sum.wrapping_add(step.wrapping_mul(factor));
            *step = sum;
        }
        Some(numbers)
    }
}

impl Times {
    fn new(times: &[i64]) -> Times {
        let split =
            |step: i64| ((step + 500).div_euclid(1000), (step + 500).rem_euclid(1000) - 500);
        let (seconds, milliseconds) = differences(times).into_iter().map(split).unzip();
        let first = times.first().copied().unwrap_or_default();
        Times { first, seconds: Numbers::new(seconds), milliseconds: Numbers::new(milliseconds) }
    }

    fn expand(&self, count: usize) -> Option<Vec<i64>> {
        let (mut times, mut time) = (vec![self.first; count], self.first);
        let seconds = times.get_mut(1..).unwrap_or_default();
        let mut milliseconds = vec![0; seconds.len()];
        let factors =
            (1000 * self.seconds.expand(seconds)?, self.milliseconds.expand(&mut milliseconds)?);
        for (step, rest) in seconds.iter_mut().zip(milliseconds) {
            time = time.wrapping_add(step.wrapping_mul(factors.0)).wrapping_add(rest * factors.1);
            *step = time;
        }
        Some(times)
    }
}

impl Column {
    fn new(numbers: &[i64]) -> Column {
        let steps = differences(numbers);
        let least = steps.iter().map(|step| step.abs()).filter(|step| *step > 0).min();
        if least.is_some_and(|least| least > common_factor(&steps)) {
            let distinct: foldhash::HashSet<_> = numbers.iter().copied().collect();
            if distinct.len() * MIN_USES_OF_RANK <= numbers.len() {
                let mut distinct = Vec::from_iter(distinct);
                distinct.sort_unstable();
                let rank = |number: &i64| distinct.partition_point(|it| it < number) as i64;
                let ranks = Steps::new(&numbers.iter().map(rank).collect::<Vec<_>>());
                let count = distinct.len() as u32;
                return Column::Ranks { count, distinct: Steps::new(&distinct), ranks };
            }
        }
        Column::Steps(Steps(numbers.first().copied().unwrap_or_default(), Numbers::new(steps)))
    }

    fn expand(&self, length: usize) -> Option<Vec<i64>> {
        match self {
            Column::Steps(steps) => steps.expand(length),
            Column::Ranks { count, distinct, ranks } => {
                let (distinct, mut numbers) =
                    (distinct.expand(*count as usize)?, ranks.expand(length)?);
                for number in &mut numbers {
                    *number = *distinct.get(*number as usize)?;
                }
                Some(numbers)
            }
        }
    }
}

/// For each form, the column of each of its numbers; and how many columns there are.
fn columns_of(forms: &[Arc<Form>]) -> (Vec<Vec<usize>>, usize) {
    let (mut known, mut all) = (HashMap::default(), Vec::with_capacity(forms.len()));
    for form in forms {
        let columns = form.numbered().map(|field| {
            let next = known.len();
            *known.entry(&*field.name).or_insert(next)
        });
        all.push(columns.collect());
    }
    (all, known.len())
}

impl Block {
    fn new(rows: &Rows) -> Block {
        let (mut forms, mut by_value, mut by_address) =
            (Vec::new(), HashMap::default(), PerForm::default());
        let mut indices = Vec::with_capacity(rows.len());
        for Stretch { form, rows, .. } in &rows.stretches {
            let index = by_address.get_or(form, || {
                *by_value.entry(form).or_insert_with(|| {
                    forms.push(form.clone());
                    forms.len() as i64 - 1
                })
            });
            indices.extend(std::iter::repeat_n(*index, *rows as usize));
        }
        let (targets, count) = columns_of(&forms);
        let mut columns = vec![Vec::new(); count];
        let targets = indices.iter().flat_map(|index| &targets[*index as usize]);
        targets.zip(&rows.numbers).for_each(|(column, number)| columns[*column].push(*number));
        Block {
            rows: rows.len() as u32,
            forms: lz4::compress_prepend_size(&serialized(&forms)),
            form_indices: Numbers::new(indices),
            times: Times::new(&rows.times),
            columns: columns.iter().map(|numbers| Column::new(numbers)).collect(),
        }
    }

    fn expand(&self) -> Option<Rows> {
        let forms = lz4::decompress_size_prepended(&self.forms).ok()?;
        let forms: Vec<Arc<Form>> = postcard::from_bytes(&forms).ok()?;
        let (sources, count) = columns_of(&forms);
        let mut indices = vec![0; self.rows as usize];
        // Both 0 and 1 are among the indices unless all are the same, so they have no factor.
        self.form_indices.expand(&mut indices)?;
        let (mut stretches, mut runs, mut lengths) = (Vec::new(), Vec::new(), vec![0; count]);
        for run in indices.chunk_by(|a, b| a == b) {
            let (form, sources) = (forms.get(run[0] as usize)?.clone(), &sources[run[0] as usize]);
            sources.iter().for_each(|column| lengths[*column] += run.len());
            stretches.push(Stretch { form, rows: run.len() as u32, width: sources.len() as u32 });
            runs.push((sources, run.len()));
        }
        let mut columns = Vec::with_capacity(count);
        for (at, length) in lengths.iter().enumerate() {
            columns.push(self.columns.get(at)?.expand(*length)?.into_iter());
        }
        let (mut numbers, mut start) = (vec![0; lengths.iter().sum()], 0);
        for (sources, rows) in runs {
            let run = &mut numbers[start..][..rows * sources.len()];
            start += run.len();
            for (at, column) in sources.iter().enumerate() {
                let cells = run.chunks_exact_mut(sources.len());
                cells.zip(&mut columns[*column]).for_each(|(row, number)| row[at] = number);
            }
        }
        Some(Rows { stretches, times: self.times.expand(self.rows as usize)?, numbers })
    }
}

fn serialized(value: &impl Serialize) -> Vec<u8> {
    // Plain data cannot fail to go into memory.
    postcard::to_allocvec(value).unwrap_or_default()
}

/// The rows, then `extra`, then a checksum of both.
pub(super) fn encode(rows: &Rows, extra: impl Serialize) -> Vec<u8> {
    let mut bytes = serialized(&(Block::new(rows), extra));
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// `None` if the bytes are damaged.
pub(super) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<(Rows, T)> {
    let (bytes, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(bytes).to_le_bytes() == *checksum).then_some(())?;
    let (block, extra): (Block, T) = postcard::from_bytes(bytes).ok()?;
    Some((block.expand()?, extra))
}
