import js from '@eslint/js';

export default [
  js.configs.recommended,
  {
    rules: {
      'no-undef': 'off', // tsc knows the browser's names
      eqeqeq: 'error',
      'prefer-const': 'error',
      'no-var': 'error',
      'no-eval': 'error',
      'no-new-func': 'error',

      // The page shows evidence as text, and sends and keeps nothing.
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property, message: 'Text must stay text.' })),
      ],
      'no-restricted-globals': ['error', 'fetch', 'XMLHttpRequest', 'WebSocket', 'RTCPeerConnection', 'open', 'localStorage'],

      // A statement does one thing, and fits on a line.
      'max-len': ['error', { code: 140 }],
      'no-cond-assign': ['error', 'always'],
      'no-nested-ternary': 'error',
      'one-var': ['error', 'never'],
      'no-restricted-syntax': [
        'error',
        {
          selector: ':not(ExpressionStatement, ForStatement, SequenceExpression) > AssignmentExpression',
          message: 'Give the assignment a statement of its own.',
        },
      ],
    },
  },
];
