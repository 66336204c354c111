fault: >-
  A pod that lacks only GPUs may not preempt, because its queue has used up its guarantee of cores.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/search.rs
    find: 'VictimScope::of(room, self.ask.priority, &self.ask.resources, lacking'
    replace: 'VictimScope::of(room, self.ask.priority, &self.ask.resources, &Vec::from_iter(self.ask.resources.iter().map(|it| it.0.clone()))[..]'
