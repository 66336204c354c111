//! The engine's questions in `alicorn.v1`, and the shim's answers.

use alicorn_core::State;
use alicorn_core::model::NodeName;
use alicorn_core::si::{AllocationKey, Disruption, DryRunChange, Fit, FitClass};

use super::{read_key, unless_empty};
use crate::grpc::proto::alicorn as v1;

/// A call of [`Fit`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Question {
    Fit { class: FitClass, nodes: Vec<NodeName>, supposing: Vec<DryRunChange> },
    Disruptions(Vec<AllocationKey>),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::grpc) enum Answer {
    Fit { admits: Vec<bool>, is_inert: bool },
    Disruptions(Vec<Disruption>),
    Unknown,
}

impl Question {
    pub(in crate::grpc) fn answer(&self, state: &State) -> Answer {
        match self {
            Self::Fit { class, nodes, supposing } => {
                let mut admitting =
                    state.fit().admitting(*class, nodes, supposing).into_iter().peekable();
                let admits = nodes.iter().map(|node| admitting.next_if_eq(node).is_some());
                Answer::Fit { admits: admits.collect(), is_inert: state.is_inert(*class) }
            }
            Self::Disruptions(victims) => Answer::Disruptions(state.fit().disruptions(victims)),
            Self::Unknown => Answer::Unknown,
        }
    }

    /// Every node admits, or none does; and every eviction is allowed.
    pub(in crate::grpc) fn uniform_answer(&self, admits: bool) -> Answer {
        match self {
            Self::Fit { nodes, .. } => {
                Answer::Fit { admits: vec![admits; nodes.len()], is_inert: false }
            }
            Self::Disruptions(keys) => Answer::Disruptions(vec![Disruption::Allowed; keys.len()]),
            Self::Unknown => Answer::Unknown,
        }
    }

    pub(in crate::grpc) fn is_met_by(&self, answer: &Answer) -> bool {
        match (self, answer) {
            (Self::Fit { nodes, .. }, Answer::Fit { admits, .. }) => nodes.len() == admits.len(),
            (Self::Disruptions(keys), Answer::Disruptions(all)) => keys.len() == all.len(),
            _ => false,
        }
    }
}

pub(super) fn write_question(question: Question) -> Option<v1::question::Kind> {
    let write_change = |change| {
        let (key, node) = match change {
            DryRunChange::Placed { key, node } => (key, node.to_string()),
            DryRunChange::Removed { key } => (key, String::new()),
        };
        v1::Supposition { allocation_key: key.to_string(), node }
    };
    Some(match question {
        Question::Fit { class, nodes, supposing } => v1::question::Kind::Fit(v1::FitQuestion {
            class: class.0,
            nodes: nodes.iter().map(ToString::to_string).collect(),
            supposing: supposing.into_iter().map(write_change).collect(),
        }),
        Question::Disruptions(keys) => v1::question::Kind::Disruptions(v1::DisruptionQuestion {
            allocation_keys: keys.iter().map(ToString::to_string).collect(),
        }),
        Question::Unknown => return None,
    })
}

pub(super) fn read_question(kind: Option<v1::question::Kind>) -> Question {
    let read_change = |v1::Supposition { allocation_key, node }| {
        let key = read_key(&allocation_key);
        match unless_empty(node) {
            Some(node) => DryRunChange::Placed { key, node },
            None => DryRunChange::Removed { key },
        }
    };
    match kind {
        Some(v1::question::Kind::Fit(fit)) => Question::Fit {
            class: FitClass(fit.class),
            nodes: fit.nodes.into_iter().map(Into::into).collect(),
            supposing: fit.supposing.into_iter().map(read_change).collect(),
        },
        Some(v1::question::Kind::Disruptions(it)) => {
            Question::Disruptions(it.allocation_keys.iter().map(|key| read_key(key)).collect())
        }
        None => Question::Unknown,
    }
}

pub(super) fn write_answer(answer: Answer) -> v1::Answer {
    let number = |disruption| match disruption {
        Disruption::Underway => v1::Disruption::Underway as i32,
        Disruption::Allowed => v1::Disruption::Allowed as i32,
        Disruption::OverBudget => v1::Disruption::OverBudget as i32,
    };
    let kind = match answer {
        Answer::Fit { admits, is_inert } => {
            Some(v1::answer::Kind::Fit(v1::FitAnswer { admits, inert: is_inert }))
        }
        Answer::Disruptions(all) => Some(v1::answer::Kind::Disruptions(v1::DisruptionAnswer {
            disruptions: all.into_iter().map(number).collect(),
        })),
        Answer::Unknown => None,
    };
    v1::Answer { kind }
}

pub(super) fn read_answer(answer: v1::Answer) -> Answer {
    let disruption = |number| match v1::Disruption::try_from(number).unwrap_or_default() {
        v1::Disruption::Underway => Disruption::Underway,
        v1::Disruption::Allowed => Disruption::Allowed,
        v1::Disruption::OverBudget | v1::Disruption::Unspecified => Disruption::OverBudget,
    };
    match answer.kind {
        Some(v1::answer::Kind::Fit(fit)) => Answer::Fit { admits: fit.admits, is_inert: fit.inert },
        Some(v1::answer::Kind::Disruptions(it)) => {
            Answer::Disruptions(it.disruptions.into_iter().map(disruption).collect())
        }
        None => Answer::Unknown,
    }
}
