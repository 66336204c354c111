fault: >-
  A gang is tried in one order only, with each member on the first node that takes it.
caught_in: contention
edits:
  - file: core/src/engine/actions/gang/search.rs
    find: '    if (!search.is_inert && search.start_anywhere()) || search.try_all()'
    replace: '    if search.descend(wanted)'
