//! Queue configurations, as data that both writes a queues.yaml and says what it means.

use std::sync::LazyLock;

use alicorn_core::engine::Config;
use alicorn_core::model::{Amount, Pod};
use serde_json::{Value, json};

use crate::failure::{Failure, Property, Verdict};

/// What pods ask for.
pub(crate) const QUEUES: &[&str] =
    &["root.a", "root.p.x", "root.p.y", "root.a", "root.p.x", "root.p", "root.new"];

pub(crate) const RECOVERY_QUEUE: &str = "root.@recovery@";

#[derive(Debug, PartialEq)]
pub(crate) struct Plan {
    /// Every queue but `root`, with its `max` in cores.
    queues: &'static [(&'static str, Option<u8>)],
    rules: &'static [Rule],
    /// The `submitacl` of `root`.
    submitters: &'static str,
    node_order: &'static str,
}

#[derive(Debug, PartialEq)]
enum Rule {
    Provided { create: bool },
    Namespace { create: bool },
}

const OPEN: Plan = Plan {
    queues: &[],
    rules: &[Rule::Provided { create: false }, Rule::Namespace { create: true }],
    submitters: "*",
    node_order: "fair",
};

const TIGHT: &[(&str, Option<u8>)] = &[
    ("root.a", Some(2)),
    ("root.ns0", Some(3)),
    ("root.p", Some(3)),
    ("root.p.x", Some(2)),
    ("root.p.y", None),
];

const LOOSE: &[(&str, Option<u8>)] = &[
    ("root.a", Some(5)),
    ("root.ns0", Some(6)),
    ("root.ns1", Some(2)),
    ("root.p", Some(6)),
    ("root.p.x", None),
    ("root.p.y", Some(4)),
];

/// A history starts with the first.
pub(crate) const PLANS: &[Plan] = &[
    OPEN,
    Plan { node_order: "binpacking", ..OPEN },
    Plan { queues: TIGHT, ..OPEN },
    Plan { queues: LOOSE, node_order: "binpacking", ..OPEN },
    Plan { queues: LOOSE, submitters: "nobody,user0", ..OPEN },
    Plan {
        queues: TIGHT,
        rules: &[Rule::Provided { create: false }, Rule::Namespace { create: false }],
        ..OPEN
    },
    Plan { queues: &[("root.a", Some(4))], rules: &[Rule::Provided { create: false }], ..OPEN },
    Plan {
        queues: &[("root.default", Some(4)), ("root.p", Some(4)), ("root.p.x", None)],
        rules: &[Rule::Provided { create: true }],
        ..OPEN
    },
];

/// Parsed once, since parsing takes longer than a whole history.
static CONFIGS: LazyLock<Vec<Result<Config, String>>> = LazyLock::new(|| {
    let parse = |plan: &Plan| Config::parse(&plan.file()).map_err(|error| error.to_string());
    PLANS.iter().map(parse).collect()
});

impl Plan {
    pub fn numbered(number: u8) -> &'static Self {
        PLANS.get(usize::from(number)).unwrap_or(&OPEN)
    }

    pub fn config(&self) -> Verdict<Config> {
        match PLANS.iter().zip(CONFIGS.iter()).find(|(plan, _)| *plan == self) {
            Some((_, Ok(config))) => Ok(config.clone()),
            other => Err(Failure::new(Property::WorldIsSound, format!("a bad plan: {other:?}"))),
        }
    }

    pub fn has(&self, queue: &str) -> bool {
        queue == "root" || self.queues.iter().any(|(path, _)| *path == queue)
    }

    /// The queues that have a `max`, with that in millicores.
    pub fn quotas(&self) -> impl Iterator<Item = (&'static str, Amount)> {
        self.queues.iter().filter_map(|(path, max)| Some((*path, Amount::from((*max)?) * 1000)))
    }

    /// Where the rules put an application that starts with this pod, given the queues that take none.
    pub fn place(&self, pod: &Pod, draining: &[&str]) -> Option<String> {
        let submission = pod.submission.as_ref()?;
        let user = submission.user.name.as_str();
        if !self.submitters.split(',').any(|name| name == "*" || name == user) {
            return None;
        }
        let by_rule = self.rules.iter().find_map(|rule| {
            let (queue, create) = match rule {
                Rule::Provided { create } => (submission.queue.to_string(), *create),
                Rule::Namespace { create } => (format!("root.{}", pod.namespace), *create),
            };
            let is_open = !queue.is_empty() && !draining.contains(&queue.as_str());
            let is_leaf = self.children(&queue).next().is_none();
            (is_open && is_leaf && (create || self.has(&queue))).then_some(queue)
        });
        by_rule.or_else(|| self.has("root.default").then(|| "root.default".into()))
    }

    fn children(&self, parent: &str) -> impl Iterator<Item = (&'static str, Option<u8>)> {
        let is_child =
            move |path: &str| path.rsplit_once('.').is_some_and(|(above, _)| above == parent);
        self.queues.iter().copied().filter(move |(path, _)| is_child(path))
    }

    /// JSON is YAML too.
    fn file(&self) -> String {
        let rules = self.rules.iter().map(|rule| match rule {
            Rule::Provided { create } => json!({"name": "provided", "create": create}),
            Rule::Namespace { create } => {
                json!({"name": "tag", "value": "namespace", "create": create})
            }
        });
        let root =
            json!({"name": "root", "submitacl": self.submitters, "queues": self.subtree("root")});
        let partition = json!({
            "name": "default",
            "nodesortpolicy": {"type": self.node_order},
            "placementrules": Vec::from_iter(rules),
            "queues": [root],
        });
        json!({"partitions": [partition]}).to_string()
    }

    fn subtree(&self, parent: &str) -> Vec<Value> {
        let queue = |(path, max): (&str, Option<u8>)| {
            let max = max.map_or(json!({}), |cores| json!({"vcore": cores}));
            let queues = self.subtree(path);
            let name = path.rsplit('.').next();
            json!({"name": name, "parent": !queues.is_empty(), "resources": {"max": max}, "queues": queues})
        };
        self.children(parent).map(queue).collect()
    }
}
