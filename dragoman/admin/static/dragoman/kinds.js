// The kinds of step and of recipe, as the server declares them in workflows/editor_forms.py.

/**
 * @typedef {object} DeclaredField
 * @property {string[]} path
 * @property {string} label
 * @property {string} widget
 * @property {string} placeholder
 * @property {string} help
 * @property {[value: string | null, label: string][]} choices
 * @property {boolean} required whether its key stays when the field is emptied
 *
 * @typedef {object} Kind
 * @property {string} key
 * @property {string} label
 * @property {string} icon
 * @property {string} color
 * @property {string} help
 * @property {string} group
 * @property {string} id_prefix
 * @property {string} output_help
 * @property {string} initial_json
 * @property {string[][]} summary
 * @property {DeclaredField[]} fields
 * @property {"branches" | "cases" | "loop" | "rounds" | null} nesting
 * @property {boolean} takes_null
 * @property {boolean} [is_pure]
 */

/** @type {{step: Kind[], recipe: Kind[]}} */
export const KINDS = dragoman.pageData("kinds");

/**
 * The kind of a step or a recipe. A half-written one may have only null under its kind's key.
 * @param {Kind[]} kinds
 * @param {(key: string) => any} valueAt
 */
export function findKind(kinds, valueAt) {
  const present = kinds.filter((kind) => valueAt(kind.key) !== undefined);
  return (
    present.find((kind) => valueAt(kind.key) !== null) ??
    present.find((kind) => kind.takes_null) ??
    present[0]
  );
}
