fault: >-
  The search for victims stops at the first node that has any, whatever they cost.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/search.rs
    find: 'nodes.next(cost(best), |it| self.least_on(it, &over))'
    replace: 'best.is_none().then(|| nodes.next(None, |it| self.least_on(it, &over))).flatten()'
  - file: core/src/engine/actions/preempt/ranking.rs
    find: 'Reverse((bound, *node < self.start'
    replace: 'Reverse((bound.min(VictimCost::default()), *node < self.start'
