//! The gang's state machine, all of it, for task groups and PodGroups alike.
//!
//! Time-outs are kept here and not in the engine, so that they hold with any engine and outlast its restarts.

use std::sync::Arc;
use std::time::Duration;

use crate::lifecycle::work::Backoff;
use crate::model::{GangDeadline, Instant, TaskGroups, Text};
use GangPhase::{BackingOff, Failing, Idle, Ordinary, Reserving, Satisfied};

/// How long placeholders wait for a further pod after the last member has ended, as in YuniKorn.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
pub enum GangPhase {
    Idle(IdleReason),
    /// Its members, or their placeholders, are given room. The time runs from when the first has some.
    Reserving {
        wanted: Wanted,
        until: Option<Instant>,
    },
    /// A PodGroup has timed out, and lets others go first.
    BackingOff {
        why: Text,
        until: Instant,
    },
    /// A Hard gang has timed out. Once its members have been failed, later ones make a new attempt.
    Failing {
        why: Text,
    },
    /// Members replace placeholders. `empty_until` is set while there is no member.
    Satisfied {
        wanted: Arc<TaskGroups>,
        until: Instant,
        empty_until: Option<Instant>,
    },
    /// Members are ordinary pods, however few remain.
    Ordinary,
}

/// Why a gang wants no room.
#[derive(Clone, PartialEq)]
pub enum IdleReason {
    /// It is new, or has no originator.
    Unknown,
    Blocked(Text),
    /// Fewer than this many of its pods can be asked for.
    TooFewPods(u32),
    /// Nothing makes a gang of the PodGroup at present.
    NoGang,
}

#[derive(Clone, PartialEq)]
pub enum Wanted {
    /// Placeholders hold the room.
    TaskGroups(Arc<TaskGroups>),
    /// This and the next: the members hold it themselves, unbound.
    Members(Arc<TaskGroups>),
    PodGroup {
        size: u32,
        timeout: Duration,
    },
}

pub struct GangFacts<'a> {
    pub now: Instant,
    pub wanted: Result<Wanted, IdleReason>,
    pub has_members: bool,
    /// A member runs, or has run.
    pub has_started: bool,
    /// Its workload is over.
    pub has_ended: bool,
    pub room: HeldRoom,
    pub has_placeholders: bool,
    /// When it will have failed to create its placeholders for the length of its time-out.
    pub creation_deadline: Option<Instant>,
    /// What an earlier process has saved, until this one has a deadline of its own.
    pub saved: Option<GangDeadline>,
    /// How long a PodGroup pauses if it times out.
    pub backoff: Backoff,
    pub describe_timeout: &'a dyn Fn(&Wanted) -> Text,
}

/// For how many of the members that it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeldRoom {
    None,
    Some,
    All,
}

pub fn next(phase: &GangPhase, facts: &GangFacts<'_>) -> GangPhase {
    let GangFacts { now, has_members, saved, room, .. } = *facts;
    let is_past = |due: Option<Instant>| due.is_some_and(|due| due <= now);
    let ordinary = if has_members { Ordinary } else { GangPhase::default() };
    let satisfied = |wanted: &Wanted| match (wanted, saved) {
        (Wanted::PodGroup { .. }, _) => Ordinary,
        (Wanted::TaskGroups(it) | Wanted::Members(it), Some(GangDeadline::Satisfied(until))) => {
            Satisfied { wanted: it.clone(), until, empty_until: None }
        }
        (Wanted::TaskGroups(it) | Wanted::Members(it), _) => {
            Satisfied { wanted: it.clone(), until: now + it.timeout, empty_until: None }
        }
    };
    let (wanted, until) = match (phase, &facts.wanted) {
        (Satisfied { wanted, until, empty_until }, _) => {
            let empty_until = (!has_members).then(|| empty_until.unwrap_or(now + LINGER));
            let is_over =
                *until <= now || is_past(empty_until) || !facts.has_placeholders || facts.has_ended;
            return if is_over {
                ordinary
            } else {
                Satisfied { wanted: wanted.clone(), until: *until, empty_until }
            };
        }
        (Ordinary, _) => return ordinary,
        (_, wanted) if facts.has_started => return wanted.as_ref().map_or(ordinary, satisfied),
        (Failing { .. }, _) if has_members => return phase.clone(),
        (_, Err(why)) => return Idle(why.clone()),
        (_, Ok(wanted)) if room == HeldRoom::All => return satisfied(wanted),
        (BackingOff { until, .. }, _) if *until > now => return phase.clone(),
        // All that a PodGroup's time-out does is to take its room away.
        (_, Ok(wanted @ Wanted::PodGroup { .. })) if room == HeldRoom::None => {
            return Reserving { wanted: wanted.clone(), until: None };
        }
        (Reserving { until, .. }, Ok(wanted @ Wanted::PodGroup { .. })) => (wanted, *until),
        // A new originator may bring other task groups, with a time-out of their own.
        (Reserving { wanted: old, until }, Ok(wanted)) if old == wanted => (wanted, *until),
        (_, Ok(wanted)) => (wanted, None),
    };
    let saved = if let Some(GangDeadline::Reserving(until)) = saved { Some(until) } else { None };
    let until = until.or(saved).or((room != HeldRoom::None).then(|| now + wanted.timeout()));
    let why = || (facts.describe_timeout)(wanted);
    match wanted {
        _ if !is_past(until) && !is_past(facts.creation_deadline) => {
            Reserving { wanted: wanted.clone(), until }
        }
        Wanted::PodGroup { .. } => {
            BackingOff { why: why(), until: now + { facts.backoff }.next_delay() }
        }
        Wanted::TaskGroups(it) | Wanted::Members(it) if it.is_hard => Failing { why: why() },
        Wanted::TaskGroups(_) | Wanted::Members(_) => Ordinary,
    }
}

impl Default for GangPhase {
    fn default() -> Self {
        Idle(IdleReason::Unknown)
    }
}

impl GangPhase {
    /// When it gives up the room that it has been given so far.
    pub fn time_out(&self) -> Option<Instant> {
        if let Reserving { until, .. } = *self { until } else { None }
    }

    /// When time alone moves the gang on.
    pub fn timer(&self) -> Option<Instant> {
        match *self {
            Reserving { until, .. } => until,
            BackingOff { until, .. } => Some(until),
            Satisfied { until, empty_until, .. } => {
                Some(empty_until.map_or(until, |it| it.min(until)))
            }
            Idle(_) | Failing { .. } | Ordinary => None,
        }
    }
}

impl Wanted {
    pub fn size(&self) -> u32 {
        match self {
            Self::TaskGroups(groups) | Self::Members(groups) => groups.size(),
            Self::PodGroup { size, .. } => *size,
        }
    }

    pub fn timeout(&self) -> Duration {
        match self {
            Self::TaskGroups(groups) | Self::Members(groups) => groups.timeout,
            Self::PodGroup { timeout, .. } => *timeout,
        }
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    type Edit = fn(&mut GangFacts<'_>);

    fn name(phase: &GangPhase) -> String {
        let seconds =
            phase.timer().map(|due| format!(" until {}", due.0 / 1000)).unwrap_or_default();
        let name = match phase {
            Idle(_) => "Idle",
            Reserving { .. } => "Reserving",
            BackingOff { .. } => "BackingOff",
            Failing { .. } => "Failing",
            Satisfied { .. } => "Satisfied",
            Ordinary => "Ordinary",
        };
        format!("{name}{seconds}")
    }

    /// At second 0, with a time-out of 60 s. Each line gives the facts under which a phase moves on.
    #[test]
    fn every_phase_with_every_change_of_the_facts() {
        let (timeout, until, why) = (Duration::from_secs(60), Instant(50_000), Text::default);
        let groups = |is_hard| Arc::new(TaskGroups { groups: Vec::new(), timeout, is_hard });
        let changes: [(&str, Edit); 10] = [
            ("as it is", |_| {}),
            ("no room", |it| it.room = HeldRoom::None),
            ("all room", |it| it.room = HeldRoom::All),
            ("time is up", |it| it.now = Instant(50_000)),
            ("started", |it| it.has_started = true),
            ("blocked", |it| it.wanted = Err(IdleReason::Unknown)),
            ("no members", |it| (it.has_members, it.wanted) = (false, Err(IdleReason::Unknown))),
            ("no placeholders", |it| it.has_placeholders = false),
            ("ended", |it| (it.has_ended, it.wanted) = (true, Err(IdleReason::Unknown))),
            ("saved", |it| it.saved = Some(GangDeadline::Reserving(Instant(20_000)))),
        ];
        let mut table = String::new();
        for (kind, wanted, own) in [
            (
                "Soft",
                Wanted::TaskGroups(groups(false)),
                Satisfied { wanted: groups(false), until, empty_until: None },
            ),
            ("Hard", Wanted::TaskGroups(groups(true)), Failing { why: why() }),
            ("PodGroup", Wanted::PodGroup { size: 2, timeout }, BackingOff { why: why(), until }),
        ] {
            let reserving = Reserving { wanted: wanted.clone(), until: Some(until) };
            for phase in [GangPhase::default(), reserving, own, Ordinary] {
                let after = |change: Edit| {
                    let mut facts = GangFacts {
                        now: Instant(0),
                        wanted: Ok(wanted.clone()),
                        has_members: true,
                        has_started: false,
                        has_ended: false,
                        room: HeldRoom::Some,
                        has_placeholders: true,
                        creation_deadline: None,
                        saved: None,
                        backoff: Backoff::default(),
                        describe_timeout: &|_| why(),
                    };
                    change(&mut facts);
                    name(&next(&phase, &facts))
                };
                let usual = after(|_| {});
                table += &format!("{kind}, {} -> {usual}\n", name(&phase));
                for (facts, change) in
                    changes.into_iter().filter(|(_, change)| after(*change) != usual)
                {
                    table += &format!("  {facts}: {}\n", after(change));
                }
            }
        }
        expect![[r#"
            Soft, Idle -> Reserving until 60
              no room: Reserving
              all room: Satisfied until 60
              time is up: Reserving until 110
              started: Satisfied until 60
              blocked: Idle
              no members: Idle
              ended: Idle
              saved: Reserving until 20
            Soft, Reserving until 50 -> Reserving until 50
              all room: Satisfied until 60
              time is up: Ordinary
              started: Satisfied until 60
              blocked: Idle
              no members: Idle
              ended: Idle
            Soft, Satisfied until 50 -> Satisfied until 50
              time is up: Ordinary
              no members: Satisfied until 30
              no placeholders: Ordinary
              ended: Ordinary
            Soft, Ordinary -> Ordinary
              no members: Idle
            Hard, Idle -> Reserving until 60
              no room: Reserving
              all room: Satisfied until 60
              time is up: Reserving until 110
              started: Satisfied until 60
              blocked: Idle
              no members: Idle
              ended: Idle
              saved: Reserving until 20
            Hard, Reserving until 50 -> Reserving until 50
              all room: Satisfied until 60
              time is up: Failing
              started: Satisfied until 60
              blocked: Idle
              no members: Idle
              ended: Idle
            Hard, Failing -> Failing
              started: Satisfied until 60
              no members: Idle
            Hard, Ordinary -> Ordinary
              no members: Idle
            PodGroup, Idle -> Reserving until 60
              no room: Reserving
              all room: Ordinary
              time is up: Reserving until 110
              started: Ordinary
              blocked: Idle
              no members: Idle
              ended: Idle
              saved: Reserving until 20
            PodGroup, Reserving until 50 -> Reserving until 50
              no room: Reserving
              all room: Ordinary
              time is up: BackingOff until 51
              started: Ordinary
              blocked: Idle
              no members: Idle
              ended: Idle
            PodGroup, BackingOff until 50 -> BackingOff until 50
              all room: Ordinary
              time is up: Reserving until 110
              started: Ordinary
              blocked: Idle
              no members: Idle
              ended: Idle
            PodGroup, Ordinary -> Ordinary
              no members: Idle
        "#]]
        .assert_eq(&table);
    }
}
