//! Clusters that are made to be costly to schedule. Each grows in all its parts with one number, its scale.

mod builder;

use serde_json::{Value, json};

use builder::{Builder, HOST, apart, in_one_rack, join, label, object, own_size, run_on, set};

pub struct Shape {
    pub name: &'static str,
    build: fn(&mut Builder, usize),
}

impl Shape {
    /// Its queues.yaml, its objects, and how many of its pods must be bound in the end.
    pub fn at(&self, scale: usize) -> (String, Vec<Value>, usize) {
        let mut cluster = Builder::default();
        (self.build)(&mut cluster, scale);
        let root = json!({"name": "root", "submitacl": "*", "queues": cluster.queues});
        let partition = json!({"name": "default", "placementrules": [{"name": "provided"}], "preemption": {"quotapreemptionenabled": true}, "queues": [root]});
        (json!({"partitions": [partition]}).to_string(), cluster.objects, cluster.binds)
    }

    /// The greatest scale with no more than 5,000 nodes, 150,000 pods and 10,000 queues.
    pub fn largest_scale(&self) -> usize {
        let mut cluster = Builder::default();
        (self.build)(&mut cluster, 10);
        let count = |kind: &str| {
            cluster.objects.iter().filter(|it| it.get("kind").is_some_and(|it| it == kind)).count()
        };
        let scale = |most: usize, count: usize| 10 * most / count.max(1);
        scale(5_000, count("Node"))
            .min(scale(150_000, count("Pod")))
            .min(scale(10_000, cluster.queues.len()))
    }

    pub const ALL: &[Self] = &[
        Self {
            name: "preemptors",
            build: |it, n| {
                it.full(3 * n, 32);
                it.preemptors(48 * n, |_, _| ());
            },
        },
        Self {
            name: "gangs for an empty pool",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.gangs(30 * n, "a", 1000, |pod, _| {
                    set(pod, "spec", "nodeSelector", json!({"pool": "empty"}))
                });
            },
        },
        Self {
            name: "exhausted budgets",
            build: |it, n| {
                it.full(5 * n, 32);
                it.budgets(40 * n, 0);
                it.preemptors(16 * n, |_, _| ());
            },
        },
        Self {
            name: "sizes in two fair applications",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({"properties": {"application.sort.policy": "fair"}}));
                it.binds = it.pods(400 * n, "a", 1000, |pod, k| {
                    own_size(pod, k);
                    label(pod, "applicationId", k % 2);
                });
            },
        },
        Self {
            name: "anti-affinity keys",
            build: |it, n| {
                it.nodes(10 * n);
                it.queue("a", json!({}));
                it.binds =
                    it.pods(200 * n, "a", 1000, |pod, k| apart(pod, &format!("key{}", k / 2), 0));
            },
        },
        Self {
            name: "guaranteed siblings",
            build: |it, n| {
                it.full(n, 32);
                for queue in (0..600 * n).map(|queue| format!("q{queue}")) {
                    it.queue(&queue, json!({"resources": {"guaranteed": {"vcore": 1}}}));
                    it.pods(1, &queue, 1000, |_, _| ());
                }
                it.binds = 32 * n;
            },
        },
        Self {
            name: "sizes that find no victim",
            build: |it, n| {
                it.full(20 * n, 32);
                it.preemptors(160 * n, |pod, k| {
                    own_size(pod, k);
                    set(pod, "spec", "priority", json!(-1));
                });
                it.binds = 0;
            },
        },
        Self {
            name: "preemptors of their own sizes",
            build: |it, n| {
                it.full(3 * n, 32);
                it.preemptors(48 * n, own_size);
            },
        },
        Self {
            name: "preemptors of their own priorities",
            build: |it, n| {
                it.full(3 * n, 32);
                it.preemptors(48 * n, |pod, k| set(pod, "spec", "priority", json!(k)));
            },
        },
        Self {
            name: "preemptors of whole nodes",
            build: |it, n| {
                it.full(10 * n, 32);
                it.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
                it.binds = it.pods(5 * n, "b", 32_000, |_, _| ());
            },
        },
        Self {
            name: "gangs that preempt",
            build: |it, n| {
                it.full(5 * n, 32);
                it.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
                it.binds = it.gangs(10 * n, "b", 2000, |_, _| ());
            },
        },
        Self {
            name: "gangs behind a full cluster",
            build: |it, n| {
                it.full(15 * n, 4);
                it.gangs(30 * n, "a", 8000, |_, _| ());
            },
        },
        Self {
            name: "gangs that fit",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.binds = it.gangs(100 * n, "a", 1000, |_, _| ());
            },
        },
        Self {
            name: "gangs over a quota",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({"resources": {"max": {"vcore": 40 * n}}}));
                it.gangs(100 * n, "a", 1000, |_, _| ());
                it.binds = 40 * n;
            },
        },
        Self {
            name: "sizes that fit nowhere",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.pods(400 * n, "a", 33_000, own_size);
            },
        },
        Self {
            name: "priorities on a full cluster",
            build: |it, n| {
                it.full(15 * n, 4);
                it.pods(400 * n, "a", 1000, |pod, k| set(pod, "spec", "priority", json!(k)));
            },
        },
        Self {
            name: "a selector for each node",
            build: |it, n| {
                it.nodes(50 * n);
                it.queue("a", json!({}));
                it.binds = it.pods(200 * n, "a", 1000, |pod, k| {
                    set(pod, "spec", "nodeSelector", json!({HOST: format!("n{}", k / 4)}));
                });
            },
        },
        Self {
            name: "anti-affinity values",
            build: |it, n| {
                it.nodes(10 * n);
                it.queue("a", json!({}));
                it.binds = it.pods(200 * n, "a", 1000, |pod, k| apart(pod, "pair", k / 2));
            },
        },
        Self {
            name: "queues at their max",
            build: |it, n| {
                it.nodes(10 * n);
                for queue in (0..100 * n).map(|queue| format!("q{queue}")) {
                    it.queue(&queue, json!({"resources": {"max": {"vcore": 2}}}));
                    it.pods(4, &queue, 1000, |_, _| ());
                }
                it.binds = 200 * n;
            },
        },
        Self {
            name: "preemptors under a parent's max",
            build: |it, n| {
                let children = json!([{"name": "a"}, {"name": "b", "resources": {"guaranteed": {"vcore": 48 * n}}}]);
                it.queue("p", json!({"resources": {"max": {"vcore": 96 * n}}, "queues": children}));
                it.nodes(6 * n);
                it.pods(96 * n, "p.a", 1000, |pod, k| run_on(pod, k / 16));
                it.binds = it.pods(48 * n, "p.b", 1000, own_size);
            },
        },
        Self {
            name: "victims of their own sizes and priorities",
            build: |it, n| {
                it.queue("a", json!({}));
                it.fill(5 * n, 32, "a", |pod, k| {
                    own_size(pod, k);
                    set(pod, "spec", "priority", json!(-((k * 7919 % 10_007) as i64)));
                });
                it.preemptors(16 * n, own_size);
            },
        },
        Self {
            name: "victims in gangs",
            build: |it, n| {
                it.queue("a", json!({}));
                it.nodes(5 * n);
                it.gangs(40 * n, "a", 1000, |pod, k| run_on(pod, k % (5 * n)));
                it.preemptors(16 * n, own_size);
            },
        },
        Self {
            name: "budgets that allow one",
            build: |it, n| {
                it.full(5 * n, 32);
                it.budgets(40 * n, 1);
                it.preemptors(16 * n, own_size);
            },
        },
        Self {
            name: "preemptors that keep apart",
            build: |it, n| {
                it.full(5 * n, 32);
                it.preemptors(16 * n, |pod, k| apart(pod, "pair", k / 2));
            },
        },
        Self {
            name: "preemptors for an empty pool",
            build: |it, n| {
                it.full(5 * n, 32);
                it.preemptors(40 * n, |pod, k| {
                    set(pod, "spec", "nodeSelector", json!({"pool": k.to_string()}))
                });
                it.binds = 0;
            },
        },
        Self {
            name: "gangs that can never fit",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.gangs(30 * n, "a", 1000, |pod, k| {
                    let cores = if k % 4 == 0 { "33" } else { "1" };
                    set(pod, "spec/containers/0/resources/requests", "cpu", json!(cores));
                });
            },
        },
        Self {
            name: "gangs for one node each",
            build: |it, n| {
                it.full(15 * n, 4);
                it.gangs(30 * n, "a", 8000, |pod, k| {
                    set(pod, "spec", "nodeSelector", json!({HOST: format!("n{}", k / 8)}));
                });
            },
        },
        Self {
            name: "one gang",
            build: |it, n| {
                it.nodes(10 * n);
                it.queue("a", json!({}));
                it.objects.push(object("PodGroup", "g", json!({"minMember": 2 * n})));
                it.binds = it.pods(200 * n, "a", 1000, |_, _| ())
                    + it.pods(2 * n, "a", 1000, |pod, _| join(pod, "g"));
            },
        },
        Self {
            name: "one gang that preempts",
            build: |it, n| {
                it.full(10 * n, 32);
                it.objects.push(object("PodGroup", "g", json!({"minMember": 2 * n})));
                it.preemptors(2 * n, |pod, _| join(pod, "g"));
            },
        },
        Self {
            name: "anti-affinity to running pods",
            build: |it, n| {
                it.nodes(10 * n);
                it.queue("a", json!({}));
                it.pods(100 * n, "a", 1000, |pod, k| {
                    run_on(pod, k / 10);
                    label(pod, &format!("key{k}"), 0);
                });
                it.binds = it.pods(100 * n, "a", 1000, |pod, k| apart(pod, &format!("key{k}"), 0));
            },
        },
        Self {
            name: "priorities in one application",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({"maxapplications": 1}));
                it.binds = it.pods(400 * n, "a", 1000, |pod, k| {
                    set(pod, "spec", "priority", json!(k));
                    label(pod, "applicationId", "one");
                });
            },
        },
        Self {
            name: "a DaemonSet on a full cluster",
            build: |it, n| {
                it.full(15 * n, 8);
                it.binds = it.pods(15 * n, "a", 1000, |pod, k| {
                    let name = json!({"key": "metadata.name", "operator": "In", "values": [format!("n{k}")]});
                    let terms = json!({"nodeSelectorTerms": [{"matchFields": [name]}]});
                    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
                    set(pod, "spec", "affinity", json!({"nodeAffinity": required}));
                    set(pod, "metadata", "ownerReferences", json!([{"kind": "DaemonSet"}]));
                    label(pod, "applicationId", "daemon");
                });
            },
        },
        Self {
            name: "a gang for the last rack",
            build: |it, n| {
                it.queue("a", json!({}));
                it.fill(100 * n, 4, "a", |pod, k| {
                    set(pod, "spec", "priority", json!(i32::from(k % 16 == 0 && k < 400 * n - 16)));
                });
                it.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
                it.binds = it.gangs(1, "b", 32_000, |pod, _| in_one_rack(pod, "gang", 0));
            },
        },
        Self {
            name: "preemptors with affinity",
            build: |it, n| {
                it.queue("a", json!({}));
                it.fill(8 * n, 16, "a", |pod, k| {
                    set(pod, "spec", "priority", json!(i32::from(k % 4 == 0)))
                });
                it.preemptors(32 * n, |pod, k| {
                    in_one_rack(pod, "four", k);
                    label(pod, "four", "none");
                });
            },
        },
        Self {
            name: "victims just above their guarantee",
            build: |it, n| {
                it.queue("a", json!({"resources": {"guaranteed": {"vcore": 160 * n - 1}}}));
                it.fill(5 * n, 32, "a", |_, _| ());
                it.preemptors(40 * n, |pod, k| {
                    own_size(pod, k);
                    set(pod, "spec/containers/0/resources/requests", "cpu", json!("2"));
                });
                it.binds = 0;
            },
        },
        Self {
            name: "a queue over its max",
            build: |it, n| {
                let properties = json!({"quota.preemption.delay": "5s"});
                it.queue(
                    "a",
                    json!({"resources": {"max": {"vcore": 80 * n}}, "properties": properties}),
                );
                it.fill(5 * n, 32, "a", |_, _| ());
            },
        },
    ];
}
