//! A queue's `properties`: what passes from parent to child, and what they mean.

use std::collections::BTreeMap;
use std::time::Duration;

use super::findings::Findings;
use super::node::Node;
use super::policy::{ApplicationOrder, PreemptionPolicy, Properties, QueueState};
use super::values::duration;
use crate::model::Text;

pub(super) type PropertyMap = BTreeMap<Text, Text>;

const EVICTIONS_PER_MINUTE: &str = "alicorn.evictions.per.minute";
const STATE: &str = "alicorn.state";
/// An unknown key that begins with one of these is more likely a typo than the user's own note.
const FAMILIES: [&str; 4] = ["application.", "preemption.", "priority.", "quota."];

struct Property {
    key: &'static str,
    takes: &'static str,
    /// Is given the value as written and in lower case. `None` means that it is not one that the key takes.
    apply: fn(&mut Properties, &str, &str) -> Option<()>,
}

const DURATION: &str = "a positive duration, such as 30s or 1h30m";
const DURATION_OR_ZERO: &str = "a duration, such as 10m or 24h, or 0";
const SWITCH: &str = "`true` or `false`";
const KNOWN: [Property; 16] = [
    Property {
        key: "application.sort.policy",
        takes: "`fifo` or `fair`",
        apply: |properties, value, _| {
            properties.application_order = match value {
                "fifo" | "stateaware" => ApplicationOrder::Fifo,
                "fair" => ApplicationOrder::Fair,
                _ => return None,
            };
            Some(())
        },
    },
    Property {
        key: "application.sort.priority",
        takes: "`enabled` or `disabled`",
        apply: |properties, _, lower| {
            properties.priority_first = lower != "disabled";
            matches!(lower, "enabled" | "disabled").then_some(())
        },
    },
    Property {
        key: "priority.policy",
        takes: "`default` or `fence`",
        apply: |properties, _, lower| {
            properties.is_priority_fence = lower == "fence";
            matches!(lower, "default" | "fence").then_some(())
        },
    },
    Property {
        key: "priority.offset",
        takes: "a whole number of 32 bits",
        apply: |it, value, _| value.parse().ok().map(|offset| it.priority_offset = offset),
    },
    Property {
        key: "preemption.policy",
        takes: "`default`, `fence` or `disabled`",
        apply: |properties, _, lower| {
            properties.preemption = match lower {
                "default" => PreemptionPolicy::Default,
                "fence" => PreemptionPolicy::Fence,
                "disabled" => PreemptionPolicy::Disabled,
                _ => return None,
            };
            Some(())
        },
    },
    Property {
        key: "preemption.delay",
        takes: DURATION,
        apply: |it, value, _| duration(value).map(|delay| it.preemption_delay = delay),
    },
    Property {
        key: "quota.preemption.delay",
        takes: DURATION,
        apply: |it, value, _| duration(value).map(|delay| it.quota_preemption_delay = Some(delay)),
    },
    Property {
        key: STATE,
        takes: "`active`, `draining` or `stopped`",
        apply: |properties, _, lower| {
            properties.state = match lower {
                "active" => QueueState::Active,
                "draining" => QueueState::Draining,
                "stopped" => QueueState::Stopped,
                _ => return None,
            };
            Some(())
        },
    },
    Property {
        key: "alicorn.preemption.within.queue",
        takes: SWITCH,
        apply: |it, _, lower| {
            lower.parse().ok().map(|on| it.options.preempts_within_queue = Some(on))
        },
    },
    Property {
        key: "alicorn.preemption.any.priority",
        takes: SWITCH,
        apply: |it, _, lower| {
            lower.parse().ok().map(|on| it.options.preempts_any_priority = Some(on))
        },
    },
    Property {
        key: "alicorn.preemption.min.runtime",
        takes: DURATION_OR_ZERO,
        apply: |it, value, _| {
            duration_or_zero(value).map(|time| it.options.min_runtime = Some(time))
        },
    },
    Property {
        key: "alicorn.preemption.strict.budgets",
        takes: SWITCH,
        apply: |it, _, lower| lower.parse().ok().map(|on| it.options.has_strict_budgets = Some(on)),
    },
    Property {
        key: "alicorn.preemption.strict.optout",
        takes: SWITCH,
        apply: |it, _, lower| lower.parse().ok().map(|on| it.options.has_strict_opt_out = Some(on)),
    },
    Property {
        key: "alicorn.preemption.whole.gang",
        takes: SWITCH,
        apply: |it, _, lower| lower.parse().ok().map(|on| it.options.evicts_whole_gangs = Some(on)),
    },
    Property {
        key: "alicorn.gang.placeholders",
        takes: "`always` or `when-needed`",
        apply: |properties, _, lower| {
            properties.options.placeholders_when_needed = Some(lower == "when-needed");
            matches!(lower, "always" | "when-needed").then_some(())
        },
    },
    Property {
        key: "alicorn.usage.half.life",
        takes: DURATION_OR_ZERO,
        apply: |it, value, _| duration_or_zero(value).map(|time| it.options.half_life = Some(time)),
    },
];

fn duration_or_zero(text: &str) -> Option<Duration> {
    matches!(text, "0" | "0s" | "0m" | "0h").then_some(Duration::ZERO).or_else(|| duration(text))
}

impl Property {
    fn set(&self, properties: &mut Properties, value: &str) -> Option<()> {
        let value = value.trim();
        (self.apply)(properties, value, &value.to_ascii_lowercase())
    }
}

/// A value that its key does not take means the default.
pub(super) fn parse(map: &PropertyMap) -> Properties {
    let mut properties = Properties::default();
    for (key, value) in map {
        if let Some(known) = KNOWN.iter().find(|known| known.key == key.as_str()) {
            known.set(&mut properties, value.as_str());
        }
    }
    properties
}

/// What a configured queue starts with. An offset, a fence or a state acts once, at the queue that sets it.
pub(super) fn inherited(parent: &PropertyMap) -> PropertyMap {
    let pass_down = |(key, value): (&Text, &Text)| {
        let is_disabled = || value.as_str().trim().eq_ignore_ascii_case("disabled");
        let value = match key.as_str() {
            EVICTIONS_PER_MINUTE | STATE => return None,
            "priority.offset" => "0".into(),
            "preemption.policy" if is_disabled() => value.clone(),
            "preemption.policy" | "priority.policy" => "default".into(),
            _ => value.clone(),
        };
        Some((key.clone(), value))
    };
    parent.iter().filter_map(pass_down).collect()
}

/// The eviction rate limit that a valid root's properties set.
pub(super) fn evictions_per_minute(root: &PropertyMap) -> Option<usize> {
    root.get(&EVICTIONS_PER_MINUTE.into()).and_then(|limit| parse_rate_limit(limit.as_str()))
}

fn parse_rate_limit(text: &str) -> Option<usize> {
    usize::try_from(text.trim().parse::<u32>().ok()?).ok()
}

/// `is_top` is for the root of the partition `default`.
pub(super) fn read(listed: &Node, is_top: bool, findings: &mut Findings) -> PropertyMap {
    let mut properties = PropertyMap::new();
    for entry in listed.entries(findings).unwrap_or_default() {
        let Some(value) = entry.text(findings) else { continue };
        if entry.key.to_ascii_lowercase().starts_with("alicorn.") {
            if let Err(cause) = check_own(&entry.key, value, is_top) {
                findings.fault(entry.line, cause);
            }
        } else if let Some(warning) = warning(&entry.key, value) {
            findings.warn(entry.line, warning);
        }
        properties.insert(entry.key.as_str().into(), value.into());
    }
    properties
}

/// A mistake in one of Alicorn's own is a fault and not a warning, because a limit or a stop must not be lost silently.
fn check_own(key: &str, value: &str, is_top: bool) -> Result<(), String> {
    if let Some(known) = KNOWN.iter().find(|known| known.key == key) {
        let set = known.set(&mut Properties::default(), value);
        set.ok_or_else(|| format!("`{key}: {value}` must be {}", known.takes))
    } else if key != EVICTIONS_PER_MINUTE {
        let own = KNOWN.iter().map(|it| it.key).filter(|it| it.starts_with("alicorn."));
        let own = Vec::from_iter(own.chain([EVICTIONS_PER_MINUTE]));
        let shared =
            |known: &&str| known.chars().zip(key.chars()).take_while(|(a, b)| a == b).count();
        let nearest = own.into_iter().max_by_key(shared).unwrap_or_default();
        Err(format!("unknown property `{key}`; the nearest of Alicorn's is `{nearest}`"))
    } else if !is_top {
        Err(format!("`{key}` belongs on the root queue of partition `default`"))
    } else if parse_rate_limit(value).is_none() {
        Err(format!("`{key}: {value}` must be a whole number of 32 bits, 0 or more"))
    } else {
        Ok(())
    }
}

fn warning(key: &str, value: &str) -> Option<String> {
    match KNOWN.iter().find(|known| known.key == key) {
        _ if value.is_empty() => None,
        Some(known) => known
            .set(&mut Properties::default(), value)
            .is_none()
            .then(|| format!("`{key}: {value}` is not {}, so the default applies", known.takes)),
        None if key.starts_with("application.unschedasks.backoff") => {
            Some(format!("`{key}` has no effect: an ask that fits nowhere costs Alicorn nothing"))
        }
        None => FAMILIES
            .iter()
            .any(|family| key.to_ascii_lowercase().starts_with(family))
            .then(|| format!("the property `{key}` is unknown, and has no effect")),
    }
}
