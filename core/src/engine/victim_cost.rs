//! What evictions do. Of the sets of victims that make room for an ask, the one that costs least is taken.

/// The fields are compared in this order, the worst first. A further victim never lowers it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimCost {
    /// First pods of their applications, on which other pods depend.
    pub originators: usize,
    pub over_budget: usize,
    pub opted_out: usize,
    pub highest_priority: Option<i32>,
    /// Those that have enough members now, and would not.
    pub broken_gangs: usize,
    /// The pods whose work stops. A broken gang counts in full, and one that is short already not at all.
    pub stopped: usize,
    pub pods: usize,
    pub sum_of_priorities: i64,
}

impl VictimCost {
    pub fn plus(self, other: Self) -> Self {
        Self {
            originators: self.originators + other.originators,
            over_budget: self.over_budget + other.over_budget,
            opted_out: self.opted_out + other.opted_out,
            highest_priority: self.highest_priority.max(other.highest_priority),
            broken_gangs: self.broken_gangs + other.broken_gangs,
            stopped: self.stopped + other.stopped,
            pods: self.pods + other.pods,
            sum_of_priorities: self.sum_of_priorities + other.sum_of_priorities,
        }
    }

    /// The lesser of each field.
    pub fn lower(self, other: Self) -> Self {
        Self {
            originators: self.originators.min(other.originators),
            over_budget: self.over_budget.min(other.over_budget),
            opted_out: self.opted_out.min(other.opted_out),
            highest_priority: self.highest_priority.min(other.highest_priority),
            broken_gangs: self.broken_gangs.min(other.broken_gangs),
            stopped: self.stopped.min(other.stopped),
            pods: self.pods.min(other.pods),
            sum_of_priorities: self.sum_of_priorities.min(other.sum_of_priorities),
        }
    }

    /// The part that comes from protection and priority.
    pub fn rank(self) -> Self {
        Self { highest_priority: self.highest_priority, ..self.protection() }
    }

    /// The part that says what kind of pods the victims are, and not how many.
    pub fn kind(self) -> Self {
        Self { stopped: 0, pods: 0, sum_of_priorities: 0, ..self }
    }

    /// The part that says how many they are.
    pub fn number(self) -> Self {
        let Self { stopped, pods, sum_of_priorities, .. } = self;
        Self { stopped, pods, sum_of_priorities, ..Self::default() }
    }

    /// The part that comes from what makes a pod a last resort.
    pub fn protection(self) -> Self {
        let Self { originators, over_budget, opted_out, .. } = self;
        Self { originators, over_budget, opted_out, ..Self::default() }
    }

    /// If this was the least for one ask, the least that the next of its class can hope for.
    pub fn next_time(self) -> Self {
        match self.broken_gangs {
            0 => self,
            // The other members of those gangs have become cheap.
            _ => Self { broken_gangs: 0, stopped: 0, ..self },
        }
    }
}
