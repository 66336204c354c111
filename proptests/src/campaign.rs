//! Runs many histories, and explains the first that fails.

use std::fmt;
use std::num::ParseIntError;

use crate::{Failure, History, Situation, Stats, digest, narrate, run, shrink};

/// The histories of `cases` consecutive seeds, and for every four of them one with gangs and one with storage. Every
/// fourth of the latter has gangs too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Campaign {
    pub first_seed: u64,
    pub cases: u64,
}

impl Default for Campaign {
    fn default() -> Self {
        Self { first_seed: 0, cases: 3_000 }
    }
}

impl Campaign {
    /// The default, changed by `ALICORN_SEED` and `ALICORN_CASES`.
    pub fn from_env() -> Result<Self, String> {
        let read = |name: &str, default: u64| match std::env::var_os(name) {
            None => Ok(default),
            Some(text) => {
                (text.to_string_lossy().trim().parse()).map_err(|error: ParseIntError| {
                    format!("{name}={text:?} is not a whole number: {error}")
                })
            }
        };
        let Self { first_seed, cases } = Self::default();
        Ok(Self {
            first_seed: read("ALICORN_SEED", first_seed)?,
            cases: read("ALICORN_CASES", cases)?,
        })
    }

    /// Stops at the first failure.
    pub fn run(&self) -> Result<Summary, Box<Counterexample>> {
        let mut stats = Stats::default();
        for seed in self.seeds() {
            let history = History::from_seed(seed);
            stats += run(&history).map_err(|failure| {
                Box::new(Counterexample {
                    seed: Some(seed),
                    ..Counterexample::new(&history, failure)
                })
            })?;
        }
        Ok(Summary { campaign: *self, stats })
    }

    /// The digest that [`run`](Self::run) would report, found without checking anything.
    pub fn digest(&self) -> u64 {
        self.seeds().map(|seed| digest(&History::from_seed(seed))).fold(0, u64::wrapping_add)
    }

    fn seeds(&self) -> impl Iterator<Item = u64> {
        (0..self.cases).flat_map(|case| {
            let seed = self.first_seed.wrapping_add(case);
            let woven = match case % 4 {
                1 => Some(seed ^ History::FIRST_GANG_SEED),
                3 if case % 16 == 15 => {
                    Some(seed ^ History::FIRST_STORAGE_SEED ^ History::FIRST_GANG_SEED)
                }
                3 => Some(seed ^ History::FIRST_STORAGE_SEED),
                _ => None,
            };
            [seed].into_iter().chain(woven)
        })
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    pub campaign: Campaign,
    pub stats: Stats,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Campaign { first_seed, cases }, Stats { steps, binds, .. }) =
            (self.campaign, &self.stats);
        write!(
            f,
            "{cases} histories from seed {first_seed}, {} with gangs and {} with storage: {steps} steps, {binds} binds",
            (cases + 2) / 4,
            cases / 4
        )?;
        Situation::ALL.iter().try_for_each(|situation| {
            write!(f, "\n{:>9} {situation:?}", self.stats.situations.get(situation).unwrap_or(&0))
        })
    }
}

/// A failure, shrunk. It prints as the log of the run, then the trace, then the failure.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counterexample {
    pub seed: Option<u64>,
    pub history: History,
    pub failure: Failure,
}

impl Counterexample {
    pub fn new(history: &History, failure: Failure) -> Self {
        let history = shrink(history);
        Self { seed: None, failure: run(&history).err().unwrap_or(failure), history }
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", narrate(&self.history))?;
        writeln!(f, "# To keep this history, save it in proptests/regressions as a .trace file.")?;
        if let Some(seed) = self.seed {
            writeln!(f, "# It was shrunk from ALICORN_SEED={seed}.")?;
        }
        write!(f, "{}\n\n{}", self.history, self.failure)
    }
}
