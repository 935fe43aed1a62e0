import {aborted, childController} from '../kube/abort.js'
import type {TopSession} from '../services/top.js'
import {App, type TopOptions} from './app.js'
import {frameOf} from './frame.js'
import {type Binding, bindingsFor} from './keys.js'
import type {Screen} from './screen.js'
import {Terminal} from './terminal.js'

/** Changes are drawn at most this often. A key does not wait for it. */
const FRAME_MS = 80
/** While long lists come in, drawing each step would take a third of the time. */
const LOADING_FRAME_MS = 400
/** For this long after a letter, rows hold still, so that the next letter does not wait behind their sorting. */
const TYPING_PAUSE_MS = 400
/** Ages move on by themselves. */
const TICK_MS = 1000

/** Connects keys to the app, and the app to the screen. */
class Loop {
  private readonly stopping: AbortController
  private readonly app: App
  private readonly terminal: Terminal
  private readonly bindings: readonly Binding[]
  private timer?: NodeJS.Timeout
  private dueAt = Infinity
  private drawnAt = 0
  private typingUntil = 0
  private frameMs = FRAME_MS
  private bug?: {readonly error: unknown}

  constructor(
    private readonly screen: Screen,
    session: TopSession,
    options: TopOptions,
    signal: AbortSignal,
  ) {
    this.stopping = childController(signal)
    this.bindings = bindingsFor(options.isReadOnly)
    this.app = new App(session, options, {
      onChange: () => this.drawAt(Math.max(this.drawnAt + this.frameMs, this.typingUntil)),
      onBug: (error) => this.crash(error),
    })
    this.terminal = new Terminal(options.output.streams, {
      onKey: (key) => this.guarded(() => this.press(key)),
      onResize: () => this.guarded(() => this.draw()),
    })
  }

  async run(): Promise<void> {
    try {
      this.terminal.open()
      this.draw()
      await aborted(this.stopping.signal)
    } finally {
      this.stopping.abort()
      clearTimeout(this.timer)
      this.terminal.close()
      this.screen.close()
      await this.app.close()
    }
    if (this.bug) throw this.bug.error
  }

  private press(key: string): void {
    const {app, terminal, bindings} = this
    const {prompt, page} = app
    app.flash = undefined
    if (key === 'ctrl+c') app.quit()
    else if (prompt && key !== 'up' && key !== 'down') {
      if (!prompt.press(key) && app.prompt === prompt) app.prompt = undefined
    } else if (page?.question && /^([yYnN]|enter|escape)$/.test(key)) {
      // A key that was typed before the question could be read is no answer to it.
      if (page.question.isShown) page.question.answer(key.toLowerCase() === 'y')
    } else {
      const place = page ? 'page' : 'table'
      const binding = bindings.find(({keys, on = place}) => on === place && keys.includes(key))
      if (!page?.question || !binding?.prompts)
        binding?.run(app, binding.keys.indexOf(key), {terminal, bindings})
    }
    this.typingUntil = app.prompt ? performance.now() + TYPING_PAUSE_MS : 0
    if (app.isDone) this.stopping.abort()
    else this.drawAt(0)
  }

  private drawAt(time: number): void {
    if (time >= this.dueAt || this.stopping.signal.aborted) return
    this.dueAt = time
    clearTimeout(this.timer)
    this.timer = setTimeout(() => this.guarded(() => this.draw()), Math.max(0, time - performance.now()))
  }

  private draw(): void {
    if (this.stopping.signal.aborted) return
    this.dueAt = Infinity
    this.drawnAt = performance.now()
    const isTyping = this.drawnAt < this.typingUntil
    const frame = frameOf(this.app, this.terminal, isTyping)
    this.terminal.show(this.screen.lines(frame))
    const isFilling = frame.body.length > this.app.bodyHeight && this.app.session.fleet.isJoining
    this.frameMs = isFilling ? LOADING_FRAME_MS : FRAME_MS
    // A screen that is too small has no foot, and so no question.
    if (this.app.page?.question) this.app.page.question.isShown = frame.footer.length > 0
    this.drawAt(isTyping ? this.typingUntil : this.drawnAt + TICK_MS)
  }

  private guarded(step: () => void): void {
    try {
      step()
    } catch (error) {
      this.crash(error)
    }
  }

  private crash(error: unknown): void {
    this.bug ??= {error}
    this.stopping.abort()
  }
}

/** Takes the screen until the user quits or the signal aborts, and gives it back whatever happens. */
export async function runTop(session: TopSession, options: TopOptions, signal: AbortSignal): Promise<void> {
  const {Screen} = await import('./screen.js')
  return new Loop(new Screen(), session, options, signal).run()
}
