use std::time::Duration;

use tokio::time::Instant;

use super::rules::{Election, Holder, LeaseRecord, LeaseState};

const SECOND: Duration = Duration::from_secs(1);

fn holder(name: &str) -> Holder {
    Holder { identity: name.into(), address: None }
}

fn record(version: u32, name: Option<&str>, seconds: u32) -> LeaseRecord {
    LeaseRecord {
        version: version.to_string(),
        holder: name.map(holder),
        duration: SECOND * seconds,
    }
}

#[test]
fn a_lease_is_taken_once_it_has_been_seen_unchanged_for_its_holders_duration() {
    let (start, mut election) = (Instant::now(), Election::new(holder("us"), SECOND * 15));
    for (second, seen, should_acquire) in [
        (0, None, true),
        (1, Some(record(1, Some("them"), 30)), false),
        (30, Some(record(1, Some("them"), 30)), false),
        (31, Some(record(1, Some("them"), 30)), true),
        (32, Some(record(2, Some("them"), 30)), false),
        (40, None, false),
        (69, None, false),
        (70, None, true),
        (71, Some(record(3, Some("them"), 30)), false),
        (72, Some(record(4, None, 1)), true),
        (73, Some(record(5, Some("us"), 15)), true),
    ] {
        election.observe(seen, start + SECOND * second);
        assert_eq!(
            election.should_acquire(start + SECOND * second),
            should_acquire,
            "at {second} s"
        );
        assert!(matches!(election.lease_state(), LeaseState::Theirs(_)));
    }
}

#[test]
fn a_term_runs_from_the_write_and_ends_at_the_sight_of_another_holder() {
    let (start, mut election) = (Instant::now(), Election::new(holder("us"), SECOND * 15));
    election.acquired(record(1, Some("us"), 15), start);
    election.observe(Some(record(2, Some("us"), 15)), start + SECOND * 4);
    assert_eq!(election.lease_state(), LeaseState::Ours { until: start + SECOND * 10 });

    election.observe(Some(record(3, Some("them"), 15)), start + SECOND * 5);
    assert_eq!(election.lease_state(), LeaseState::Theirs(Some(holder("them"))));
}

/// Where a candidate is in its round. It can be held up for any time between two of these.
enum Stage {
    Idle,
    Read(Option<LeaseRecord>),
    Sent { over: Option<String>, at: Instant },
    Landed { record: LeaseRecord, at: Instant },
}

#[test]
fn terms_never_overlap_whatever_is_delayed_or_lost() {
    let mut takeovers = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut candidates = [("a", 6), ("b", 15), ("c", 15)]
            .map(|(name, seconds)| (Election::new(holder(name), SECOND * seconds), Stage::Idle));
        let (mut now, mut lease, mut leader) = (Instant::now(), None::<LeaseRecord>, None);
        for version in 0..1000 {
            now += if random.u8(..40) == 0 { SECOND * random.u32(..20) } else { SECOND / 4 };
            let (election, stage) = &mut candidates[random.usize(..3)];
            *stage = match std::mem::replace(stage, Stage::Idle) {
                _ if random.u8(..10) == 0 => Stage::Idle,
                Stage::Idle => Stage::Read(lease.clone()),
                Stage::Read(seen) => {
                    let over = seen.as_ref().map(|seen| seen.version.clone());
                    election.observe(seen, now);
                    if election.should_acquire(now) {
                        Stage::Sent { over, at: now }
                    } else {
                        Stage::Idle
                    }
                }
                Stage::Sent { over, at } if over == lease.clone().map(|it| it.version) => {
                    let (holder, duration) = (Some(election.us.clone()), election.duration);
                    let record = LeaseRecord { version: version.to_string(), holder, duration };
                    Stage::Landed { record: lease.insert(record).clone(), at }
                }
                Stage::Sent { .. } => Stage::Idle,
                Stage::Landed { record, at } => {
                    election.acquired(record, at);
                    Stage::Idle
                }
            };
            let leads = |it: &&Election| matches!(it.lease_state(), LeaseState::Ours { until } if until > now);
            let mut leaders = candidates.iter().map(|(election, _)| election).filter(leads);
            if let Some(Election { us, .. }) = leaders.next() {
                takeovers += u32::from(leader.replace(us.clone()).is_some_and(|last| last != *us));
            }
            assert!(leaders.next().is_none(), "seed {seed}, step {version}");
        }
    }
    assert!(takeovers > 200, "{takeovers}");
}
