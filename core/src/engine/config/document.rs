//! The shape of queues.yaml, as YuniKorn defines it.

use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::yaml::{Entries, Setting, mappings};

mappings! {
    Document {
        partitions: Vec<Spanned<Partition>>,
        // YuniKorn recomputes it, whatever the file says.
        checksum: IgnoredAny,
    }

    Partition {
        name: String,
        queues: Vec<Spanned<Queue>>,
        placementrules: Vec<Spanned<Rule>>,
        nodesortpolicy: NodeSortPolicy,
        limits: Vec<IgnoredAny>,
        preemption: Preemption,
        usergroupresolver: Resolver,
    }

    Queue {
        name: String,
        parent: bool,
        queues: Vec<Spanned<Queue>>,
        resources: Resources,
        submitacl: String,
        adminacl: String,
        maxapplications: u64,
        properties: Entries,
        childtemplate: ChildTemplate,
        limits: Vec<IgnoredAny>,
    }

    Resources {
        max: Entries,
        guaranteed: Entries,
    }

    ChildTemplate {
        maxapplications: u64,
        properties: Entries,
        resources: Resources,
    }

    Rule {
        name: String,
        create: bool,
        value: String,
        parent: Box<Rule>,
        filter: Filter,
    }

    Filter {
        r#type: String,
        users: Vec<String>,
        groups: Vec<String>,
    }

    NodeSortPolicy {
        r#type: String,
        resourceweights: Entries,
    }

    Preemption {
        enabled: bool,
        quotapreemptionenabled: bool,
    }

    Resolver {
        r#type: String,
    }
}
