import {createHash} from 'node:crypto'
import {counted, someOf} from '../../model/text.js'
import type {ChangeEntry} from '../entries.js'
import {type Finding, subjectOf, Tally} from './finding.js'

/** A, B, A, B: each has then overwritten the other, and one has done so twice. */
const TURNS_IN_A_FIGHT = 4
const MOST_FIELDS = 64
/** Enough to tell values apart without holding on to large ones. */
const KEPT_CHARACTERS = 64

interface Turn {
  readonly manager: string
  readonly value: string
}

function digest(value: unknown): string {
  const text = JSON.stringify(value)
  if (text.length <= KEPT_CHARACTERS) return text
  return createHash('sha256').update(text).digest('base64')
}

/** Two managers take turns, and at least one keeps putting its own value back. Taking turns alone is teamwork. */
function isFight([first, second, third, fourth]: readonly Turn[]): boolean {
  if (!first || !second || !third || !fourth) return false
  const takeTurns = first.manager === third.manager && second.manager === fourth.manager
  return takeTurns && (first.value === third.value || second.value === fourth.value)
}

class Fight implements Finding {
  readonly finding = 'fight'
  readonly paths = new Tally()
  /** Those before the one that gave it away. */
  flips = TURNS_IN_A_FIGHT - 2

  constructor(
    private readonly subject: string,
    private readonly managers: string,
  ) {}

  message(): string {
    const fields = someOf(this.paths.names())
    return `${this.managers} are fighting over ${fields} of ${this.subject}: ${counted(this.flips, 'flip')}.`
  }
}

/** Looks for two managers that flip a field of one object. */
export class FightDetector {
  private readonly turns = new Map<string, Turn[]>()
  private fights?: Map<string, Fight>

  /** Gives the fights that this change brings to light. */
  take(entry: ChangeEntry): Finding[] {
    const {manager} = entry
    if (!manager) return []
    const found: Fight[] = []
    const flipped = new Set<Fight>()
    for (const {path, to} of entry.changes) {
      const turns = this.turnsAt(path)
      const isOwnTurn = turns.at(-1)?.manager === manager
      if (isOwnTurn) turns.pop()
      turns.push({manager, value: digest(to)})
      if (turns.length > TURNS_IN_A_FIGHT) turns.shift()
      if (isOwnTurn || !isFight(turns)) continue
      const managers = [manager, turns.at(-2)?.manager].sort().join(' and ')
      this.fights ??= new Map()
      let fight = this.fights.get(managers)
      if (!fight) {
        fight = new Fight(subjectOf(entry), managers)
        this.fights.set(managers, fight)
        found.push(fight)
      }
      fight.paths.add(path)
      flipped.add(fight)
    }
    for (const fight of flipped) fight.flips++
    return found
  }

  private turnsAt(path: string): Turn[] {
    const turns = this.turns.get(path) ?? []
    // Set anew, so that the first key is always the field that has been quiet for longest.
    this.turns.delete(path)
    this.turns.set(path, turns)
    const [oldest = ''] = this.turns.keys()
    if (this.turns.size > MOST_FIELDS) this.turns.delete(oldest)
    return turns
  }
}
