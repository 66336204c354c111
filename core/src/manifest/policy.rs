//! PriorityClasses and PodDisruptionBudgets.

use serde::de::IgnoredAny;

use super::json::{self, Map, Str};
use super::raw::{LabelSelector, objects};
use super::selector::label_selector;
use super::{Decoder, Unidentified, identifier};
use crate::model::{Budget, Policy, Text};

objects! {
    RawClass {
        metadata: Metadata<'a>,
    }

    RawBudget {
        metadata: Metadata<'a>,
        spec: BudgetSpec<'a>,
        status: BudgetStatus<'a>,
    }

    Metadata {
        namespace: Str<'a>,
        name: Str<'a>,
        generation: i64,
        annotations: Annotations<'a>,
    }

    Annotations {
        #[serde(rename = "yunikorn.apache.org/allow-preemption")]
        allow_preemption: Str<'a>,
    }

    BudgetSpec {
        selector: Option<LabelSelector<'a>>,
    }

    BudgetStatus {
        observed_generation: i64,
        disruptions_allowed: u32,
        disrupted_pods: Map<'a, IgnoredAny>,
    }
}

impl Decoder {
    /// Needs the class's name. As in YuniKorn, only the exact value `false` opts out.
    pub fn priority_class(&mut self, json: &str) -> Result<Policy, Unidentified> {
        json::decode::<RawClass<'_>, _>(json, |RawClass { metadata }, _| {
            Ok(Policy::PriorityClass {
                name: self.names.share(identifier("name", &metadata.name)?).into(),
                allows_preemption: metadata.annotations.allow_preemption != "false",
            })
        })
    }

    /// Needs the budget's namespace and name. An unreadable selector matches nothing, and an unreadable count is zero.
    pub fn budget(&mut self, json: &str) -> Result<Policy, Unidentified> {
        json::decode::<RawBudget<'_>, _>(json, |RawBudget { metadata, spec, status }, fault| {
            let selector = spec.selector.as_ref().map(label_selector).transpose();
            let is_current = status.observed_generation >= metadata.generation;
            let budget = Budget {
                namespace: self.names.share(identifier("namespace", &metadata.namespace)?).into(),
                name: identifier("name", &metadata.name)?.into(),
                allowed: if is_current { status.disruptions_allowed } else { 0 },
                disrupted: status.disrupted_pods.keys().map(|name| name.text().into()).collect(),
                fault: fault.or(selector.as_ref().err().map(Text::message)),
                selector: selector.unwrap_or_default(),
            };
            Ok(Policy::Budget(budget.into()))
        })
    }
}
