"""Rolling windows. No row is ever subtracted, so none can poison later windows.

A window is any range of rows. Consecutive windows that all reach one *boundary* form a *stretch*.
Each of them is a *head* of the rows before the boundary and a *tail* of those after it. Each head
or tail is its neighbour plus a few rows:

    rows      . . . . . . . . | . . . . .
    window 0    h h h h h h h |
    window 1        h h h h h | t t
    window 2          h h h h | t t t t t

With many columns, joining the two costs more than growing each head to its whole window.

| Module | Job |
|---|---|
| `window_edges` | Which rows each window has |
| `window_runs` | Planning the chunks of windows, and sharing them between threads |
| `window_loop` | The loop over chunks of windows, and over their stretches |
| `states` | How a head or a tail is stored |
| `growing` | Heads and tails, which grow a row at a time |
| `lane_fits` | Solving one window in each SIMD lane, with `joining`, `soundness` and `entering` |
| `triangle_tree` | The QR triangle of any long range of rows, in a few merges |
| `effective_rows` | The degrees of freedom under a half-life |
| `decay` | Weights that halve with age |

The SIMD lanes are only a shortcut. A window that is not *sound* (clearly well scaled, of full rank
and accurate) goes to the general solver, `solve_triangle`.
"""
