import {type LogLine, stamped} from '../model/log-lines.js'
import type {LogsListener} from '../services/logs/run.js'
import type {Output} from './output.js'
import {oneLine} from './terminal-text.js'

/** A log's text has been made safe where it entered. */
export function logView(
  output: Output,
  {format, timestamps}: {readonly format: 'text' | 'json'; readonly timestamps: boolean},
): LogsListener {
  let isShared = false
  const textOf = (line: LogLine): string => (timestamps ? stamped(line) : line.text)
  return {
    onStart(shared) {
      isShared = shared
      output.progress()
    },
    onLines({name, log: {pod, container}}, lines) {
      const prefix = isShared ? `${output.paint('accent', `[${oneLine(name)}]`)} ` : ''
      if (format === 'json')
        for (const line of lines)
          output.entry({name, namespace: pod.namespace, pod: pod.name, container, ...line}, format)
      else if (lines.length > 0) output.print(lines.map((line) => prefix + textOf(line)).join('\n'))
    },
    onEvents(lines) {
      for (const line of lines)
        if (format === 'json') output.entry(line, format)
        else output.print(oneLine(stamped(line)))
    },
    onNotice: (text) => output.notice(text, 'warn'),
  }
}
