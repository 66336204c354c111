//! A plan as a queues.yaml. Every queue spells out its properties, so that none is inherited.

use serde_json::{Value, json};

use super::{Cap, Plan, QueuePlan, Rule, Shelter};

impl Plan {
    /// JSON is YAML too.
    pub fn file(&self) -> String {
        let rules = self.rules.iter().map(|rule| match rule {
            Rule::Provided { create } => json!({"name": "provided", "create": create}),
            Rule::Namespace { create } => {
                json!({"name": "tag", "value": "namespace", "create": create})
            }
        });
        let rate_limit = |cap| json!({"alicorn.evictions.per.minute": cap});
        let root = json!({
            "name": "root",
            "submitacl": self.submitters,
            "properties": self.evictions_per_minute.map(rate_limit),
            "queues": self.subtree("root"),
        });
        let partition = json!({
            "name": "default",
            "nodesortpolicy": {"type": self.node_order},
            "preemption": {"quotapreemptionenabled": true},
            "placementrules": Vec::from_iter(rules),
            "queues": [root],
        });
        json!({"partitions": [partition]}).to_string()
    }

    fn subtree(&self, parent: &str) -> Vec<Value> {
        let queue = |queue: &QueuePlan| {
            let users = queue.users.iter().map(|(name, cap)| limit("users", name, *cap));
            let groups = queue.groups.iter().map(|(name, cap)| limit("groups", name, *cap));
            json!({
                "name": queue.path.rsplit('.').next(),
                "parent": !self.is_leaf(queue.path),
                "resources": {"max": cores(queue.max.cores), "guaranteed": cores(queue.guarantee)},
                "maxapplications": queue.max.applications,
                "limits": Vec::from_iter(users.chain(groups)),
                "properties": properties(queue),
                "queues": self.subtree(queue.path),
            })
        };
        self.children(parent).map(queue).collect()
    }
}

fn cores(cores: Option<u8>) -> Option<Value> {
    cores.map(|cores| json!({"vcore": cores}))
}

fn limit(kind: &str, name: &str, cap: Cap) -> Value {
    json!({kind: [name], "maxresources": cores(cap.cores), "maxapplications": cap.applications})
}

fn properties(queue: &QueuePlan) -> Value {
    json!({
        "application.sort.policy": if queue.is_fair { "fair" } else { "fifo" },
        "application.sort.priority": if queue.ignores_priority { "disabled" } else { "enabled" },
        "priority.policy": if queue.is_priority_fence { "fence" } else { "default" },
        "priority.offset": queue.priority_offset,
        "preemption.policy": match queue.shelter {
            Shelter::None => "default",
            Shelter::Fence => "fence",
            Shelter::Disabled => "disabled",
        },
        "preemption.delay": "3s",
        "quota.preemption.delay": if queue.is_trimmed { "4s" } else { "" },
    })
}
