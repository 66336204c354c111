fault: >-
  After a restart an application goes by its oldest live pod, although its first pod named another queue.
caught_in: contention
edits:
  - file: core/src/lifecycle/link/applications.rs
    find: 'saved.cloned().or_else('
    replace: 'saved.cloned().filter(|_| false).or_else('
